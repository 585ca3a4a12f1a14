"""Patient tables: one row for each case."""
