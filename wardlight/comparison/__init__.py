"""Runs and existing scores on the same test patients, side by side."""
