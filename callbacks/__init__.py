"""Lightning callbacks: pick cases, call `explain`, gather across ranks, write and log."""

from callbacks.attributions import Attributions
from callbacks.concepts import ConceptRelevance
from callbacks.latent import LatentProjection
from callbacks.preferred import PreferredInputs
from callbacks.probe import AutoencoderProbe
from callbacks.table import TableViews

__all__ = [
    "Attributions",
    "AutoencoderProbe",
    "ConceptRelevance",
    "LatentProjection",
    "PreferredInputs",
    "TableViews",
]
