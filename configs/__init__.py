"""Hydra config groups. This file is what carries them into the wheel."""
