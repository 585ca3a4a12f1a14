"""What every architecture is, and what can be done with any of them."""
