"""What the readers of MIMIC-III and MIMIC-IV share."""
