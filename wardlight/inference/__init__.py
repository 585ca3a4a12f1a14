"""Finding a trained model, and applying it to new data."""
