"""What every kind of data shares: the schema, the cohort, its splits and their guards."""
