"""Figures of explanations, for the report and for W&B alike."""
