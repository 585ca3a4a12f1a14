"""What a player is, and what leaving it out means, for each kind of data."""
