"""A study, whatever its source: who is in it, when a prediction is made, and of what."""
