"""Images, from folders, tables and MedMNIST files."""
