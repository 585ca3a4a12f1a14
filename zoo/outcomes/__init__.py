"""One class for each type of outcome."""
