"""Choosing settings on validation patients: over a grid, or over ranges with Optuna."""
