"""Pictures of a model that need no data."""

import numpy as np
import torch
from matplotlib.figure import Figure

from datamodules.core.batch import Batch
from datamodules.core.schema import Feature
from datamodules.core.task import HourlyTask
from explain.figures.style import BLUE, short, styled
from zoo.core.model import Model

POINTS, PANELS, BARS = 9, 8, 16


@styled
def responses(model: Model) -> Figure:
    """The estimate for a typical case as one input varies, for the inputs that move it most."""
    features = model.schema.features
    grids = [_values(feature) for feature in features]
    found = [_estimates(model, position, grid) for position, grid in enumerate(grids)]
    largest = np.argsort([-np.ptp(own, axis=0).max() for own in found], kind="stable")[:PANELS]
    rows = -(-len(largest) // 4)
    figure = Figure(figsize=(10, 0.6 + 2 * rows), layout="constrained")
    panels = figure.subplots(rows, 4, sharey=True, squeeze=False)
    for axes, position in zip(panels.flat, largest, strict=False):
        feature, grid = features[position], grids[position]
        if feature.categories is None and not feature.yes_no:
            axes.plot(grid, found[position])
        else:
            axes.plot(found[position], "o")
            axes.set_xlim(-0.5, len(grid) - 0.5)
            names = [short(feature.show(value), 12) for value in grid]
            axes.set_xticks(range(len(grid)), names, rotation=30, ha="right")
        axes.set(title=short(feature.label), xlabel=feature.unit)
    for axes in panels.flat[len(largest) :]:
        axes.remove()
    outcome = model.outcome
    if outcome.width > 1:
        panels[0, 0].legend([short(name, 16) for name in outcome.names], fontsize=8)
    figure.supylabel(outcome.scale if outcome.width > 1 else outcome.subject(""), fontsize=9)
    title = "The estimate for a made-up, typical case, as one input varies"
    figure.suptitle(title, x=0.01, ha="left", fontsize=10)
    return figure


def _values(feature: Feature) -> np.ndarray:
    """The commonest categories, or values across the middle 90% of the training cases."""
    if feature.categories is not None:
        return np.argsort(np.negative(feature.ranks), kind="stable")[:POINTS].astype(float)
    if len(feature.knots) <= 2:
        return np.array(feature.knots or [feature.typical])
    low, high = np.interp([0.05, 0.95], feature.ranks, feature.knots)
    return np.linspace(low, high, POINTS)


@torch.no_grad()
def _estimates(model: Model, position: int, values: np.ndarray) -> np.ndarray:
    """[value, score]. A stay is measured as often as the median one, and lasts a day."""
    schema, task, count = model.schema, model.task, len(values)
    steps = (task.at or 24) if isinstance(task, HourlyTask) else 1
    typical = torch.tensor([feature.typical for feature in schema.features]).repeat(count, 1)
    typical[:, position] = torch.from_numpy(values)
    series = torch.full((count, steps, len(schema.series)), torch.nan)
    for at, feature in enumerate(schema.series):
        if every := feature.every or steps * (at == position):
            series[:, (steps - 1) % every :: every, at] = typical[:, [at]]
    lengths, static = torch.full((count,), steps), typical[:, len(schema.series) :]
    batch = Batch(torch.arange(count), static, series, lengths).to(model.device)
    estimates = model.outcome.estimates(model(batch).logits[:, -1])
    return estimates[:, -model.outcome.width :].numpy(force=True)


@styled
def layers(model: Model) -> Figure:
    """The largest layers, in their order. A typical picture or trace would mean nothing."""
    sizes = {
        name: sum(each.numel() for each in layer.parameters(recurse=False))
        for name, layer in model.layers().items()
    }
    largest = set(sorted(sizes, key=lambda name: -sizes[name])[:BARS])
    shown = [name for name in sizes if name in largest and sizes[name]][::-1]
    figure = Figure(figsize=(6, 1 + 0.25 * len(shown)), layout="constrained")
    axes = figure.subplots()
    axes.barh(shown, [sizes[name] for name in shown], color=BLUE)
    axes.set(title=f"The largest layers of {model.name}", xlabel="parameters")
    return figure
