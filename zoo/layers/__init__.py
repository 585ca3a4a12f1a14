"""The parts that several architectures are built from."""
