"""Lightning callbacks: pick cases, call `explain`, gather across ranks, write and log."""

from callbacks.attributions import Attributions
from callbacks.concepts import ConceptRelevance
from callbacks.latent import LatentProjection

__all__ = ["Attributions", "ConceptRelevance", "LatentProjection"]
