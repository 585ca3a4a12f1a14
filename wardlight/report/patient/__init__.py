"""What a report shows of single patients."""
