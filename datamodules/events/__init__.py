"""Event logs: XES and tables, their outcomes, and their encodings as columns."""
