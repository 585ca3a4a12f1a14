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
}
