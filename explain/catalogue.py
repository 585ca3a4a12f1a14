"""The attribution methods by name. Importing this loads none of them."""

from typing import NamedTuple


class Entry(NamedTuple):
    path: str
    title: str


METHODS = {
    "ig": Entry("explain.ig.IntegratedGradients", "Integrated Gradients"),
    "occlusion": Entry("explain.occlusion.Occlusion", "Occlusion"),
    "shap": Entry("explain.shapley.Shapley", "SHAP"),
    "lime": Entry("explain.surrogate.Lime", "LIME"),
    "lrp": Entry("explain.lrp.LRP", "Layer-wise relevance propagation"),
    "prototypes": Entry("explain.own.Prototypes", "The model's prototypes"),
    "mask": Entry("explain.own.Mask", "The model's mask"),
}
PREFERRED = "activation_maximization"
"""Also a choice for `explain`, though it is about the model and not about a case."""
TITLES = {name: entry.title for name, entry in METHODS.items()} | {
    PREFERRED: "The input that a class or a unit prefers"
}
