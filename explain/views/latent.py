"""Two-dimensional views of a named hidden layer."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from datamodules.core.batch import Batch
from datamodules.core.errors import InputError, suggest
from datamodules.core.task import last_step
from explain.methods.base import explaining
from zoo.core.model import Model

FEWEST_POINTS = 10
INPUT = ":input"
"""After a layer's name, it asks for what enters that layer."""


def find_layer(model: Model, name: str | None) -> nn.Module:
    layers = model.layers()
    name = (name or model.latent_layer).removesuffix(INPUT)
    if name not in layers:
        raise InputError(f"model={model.name} has no layer '{name}'. {suggest(name, layers)}")
    return layers[name]


def layer_output(model: Model, batch: Batch, layer: str | None) -> Tensor:
    """[case, unit] at each case's last step, or a feature map's highest."""
    seen: list[Tensor] = []

    def keep(_module: nn.Module, inputs: Any, output: Any) -> None:
        output = inputs if (layer or model.latent_layer).endswith(INPUT) else output
        seen.append(output[0] if isinstance(output, tuple) else output)

    with find_layer(model, layer).register_forward_hook(keep):
        model(batch)
    if not seen:
        raise InputError(f"The layer '{layer}' is not used in prediction. Name another.")
    found = seen[0]
    if not isinstance(found, Tensor) or len(found) % len(batch):
        raise InputError(f"The layer '{layer}' gives no row for each case. Name another.")
    if found.ndim == 4:
        return found.amax((2, 3))
    # A layer may have been given all cases' steps as rows, or have kept fewer steps.
    found = found.reshape(len(batch), -1, found.shape[-1])
    return last_step(found, batch.lengths.clamp(max=found.shape[1]))


def activations(model: Model, batch: Batch, layer: str | None = None) -> np.ndarray:
    # A user's module is given the longest case first, and its layers give their rows in that order.
    order = batch.lengths.argsort(descending=True, stable=True)
    with explaining(model):
        found = layer_output(model, batch[order].to(model.device), layer)
    return found.to("cpu", torch.float64)[order.argsort()].numpy()


def project(points: np.ndarray, seed: int = 0) -> dict[str, np.ndarray]:
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE

    points = np.pad(points, ((0, 0), (0, max(0, 2 - points.shape[1]))))
    perplexity = min(30, (len(points) - 1) / 3)
    views = {
        "pca": PCA(2, random_state=seed).fit_transform(points),
        "tsne": TSNE(2, perplexity=perplexity, max_iter=500, random_state=seed).fit_transform(
            points
        ),
    }
    return {
        f"{name}_{axis}": view[:, i] for name, view in views.items() for i, axis in enumerate("xy")
    }
