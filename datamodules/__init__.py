"""Files -> cohort -> split -> batches. Importing the package loads nothing heavy."""
