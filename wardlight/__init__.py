"""Explainable clinical prediction that checks its own explanations."""

from datamodules.core.errors import InputError
from wardlight.api import compare, labels, load, pretrain, sofa, train
from wardlight.run.folder import Run

__version__ = "0.3.0"
__all__ = ["InputError", "Run", "compare", "labels", "load", "pretrain", "sofa", "train"]
