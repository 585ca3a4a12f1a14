"""Wardlight beside its peers, on real data and trained models."""
