"""Attributions, their checks, sentences and figures, as functions of a model and a batch."""
