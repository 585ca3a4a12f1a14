"""The checks that every explanation carries."""
