"""The attribution methods by name. Importing this loads none of them."""

from typing import NamedTuple


class Entry(NamedTuple):
    path: str
    title: str
    is_own: bool = False
    """A model's account of itself, which leads the explanations of a model that has it."""


METHODS = {
    "ig": Entry("explain.methods.ig.IntegratedGradients", "Integrated Gradients"),
    "occlusion": Entry("explain.methods.occlusion.Occlusion", "Occlusion"),
    "shap": Entry("explain.methods.shapley.Shapley", "SHAP"),
    "lime": Entry("explain.methods.lime.Lime", "LIME"),
    "lrp": Entry("explain.methods.lrp.LRP", "Layer-wise relevance propagation"),
    "gradcam": Entry("explain.methods.gradcam.GradCAM", "Grad-CAM"),
    "prototypes": Entry("explain.methods.own.Prototypes", "The model's prototypes", True),
    "mask": Entry("explain.methods.own.Mask", "The model's mask", True),
    "contributions": Entry("explain.methods.own.Contributions", "RETAIN's contributions", True),
    "attention": Entry("explain.methods.attention.Attention", "Attention weights"),
}
CAPTUM = "captum."
"""How the import path of any of Captum's methods begins."""
PREFERRED = "activation_maximization"
"""Also a choice for `explain`, though it is about the model and not about a case."""
TITLES = {name: entry.title for name, entry in METHODS.items()} | {
    PREFERRED: "The input that a class or a unit prefers"
}


def title_of(method: str) -> str:
    return TITLES.get(method, method)
