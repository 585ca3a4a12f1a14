"""Activation maximisation: the input that a class or a unit prefers, beside real cases.

Each step moves the input up the gradient, shrinks it towards the reference, smooths it, and holds
it within the training range (after Yosinski et al. 2015). Categories stay at their reference.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from datamodules.core.batch import Batch
from datamodules.core.errors import InputError
from datamodules.core.schema import Feature
from explain.methods.base import explaining
from explain.views.latent import find_layer, layer_output
from zoo.core.model import Model

REAL_CASES = 3
REACH = 1.5
"""The root mean square move, in standard deviations, at which a step and the shrinking balance."""


@dataclass
class ActivationMaximization:
    name: ClassVar[str] = "activation_maximization"
    layer: str | None = None
    unit: int | None = None
    """Of `layer`. Without it, each class is maximised."""
    steps: int = 100
    decay: float = 0.05
    smoothing: float = 0.1

    def check(self, model: Model) -> None:
        if not model.differentiable or model.encoder.of_events:
            raise InputError(
                f"{self.name} needs a network with continuous inputs, and model={model.name} on "
                "this data is none. Leave it out of explain."
            )
        find_layer(model, self.layer)

    def find(
        self, model: Model, batches: Iterable[Batch], name: Callable[[int], str], seed: int = 0
    ) -> list[dict[str, Any]]:
        """For each goal its preferred input, and those of the `batches` that excite it most."""
        self.check(model)
        goals = [f"unit {self.unit} of {self.layer or model.latent_layer}"]
        if self.unit is None:
            goals = list(model.outcome.decisions)
        best: list[list[tuple[float, Batch]]] = [[] for _ in goals]
        with explaining(model):
            for batch in (each.to(model.device).map(Tensor.clone) for each in batches):
                for own, values in zip(best, self._excitement(model, batch).T, strict=True):
                    top = values.topk(min(REAL_CASES, len(values))).indices.tolist()
                    own += [(float(values[i]), batch[[i]].until(batch.lengths[[i]])) for i in top]
                    own[:] = sorted(own, key=lambda pair: -pair[0])[:REAL_CASES]
            made = [self._ascend(model, own[0][1], goal, seed) for goal, own in enumerate(best)]
        return [
            {"goal": goal, **_record(*preferred)}
            | {"cases": [_record(*case) | {"id": name(int(case[1].index))} for case in own]}
            for goal, preferred, own in zip(goals, made, best, strict=True)
        ]

    def _excitement(self, model: Model, batch: Batch) -> Tensor:
        """[case, goal] the unit's value, or each class's log-odds against the rest."""
        if self.unit is None:
            logits = model.forward_last(model.encoder(batch), batch.lengths).logits
            return model.outcome.leanings(logits)
        units = layer_output(model, batch, self.layer)
        if self.unit >= units.shape[1]:
            raise InputError(f"That layer has the units 0 to {units.shape[1] - 1}. Choose one.")
        return units[:, [self.unit]]

    def _ascend(self, model: Model, like: Batch, goal: int, seed: int) -> tuple[float, Batch]:
        schema, reference = model.schema, model.encoder.baselines(like)[-1]
        generator = torch.Generator().manual_seed(seed)
        # At the reference itself most ReLUs have no gradient. The noise has decayed by the end.
        moves = [
            torch.randn(part.shape, generator=generator).to(part)
            for part in (reference.series, reference.static)
        ]

        def moved(series: Tensor, static: Tensor) -> Batch:
            return replace(
                reference,
                series=_shifted(reference.series, series, schema.series),
                static=_shifted(reference.static, static, schema.static),
            )

        for _ in range(self.steps):
            with torch.enable_grad():
                moves = [move.requires_grad_() for move in moves]
                value = self._excitement(model, moved(*moves))[0, goal]
                found = torch.autograd.grad(value, moves, materialize_grads=True)
            slopes = [slope.nan_to_num() for slope in found]
            size = torch.cat([slope.flatten() for slope in slopes]).square().mean().sqrt() + 1e-30
            moves = [
                m.lerp(REACH * s / size, self.decay) for m, s in zip(moves, slopes, strict=True)
            ]
            moves[0] = _smoothed(moves[0], getattr(schema.task, "grid", ()), self.smoothing)
        return float(self._excitement(model, moved(*moves))[0, goal]), moved(*moves)


def _shifted(reference: Tensor, moves: Tensor, features: tuple[Feature, ...]) -> Tensor:
    free = [f.categories is None for f in features]
    limits = [
        (f.spread, f.knots[0], f.knots[-1]) if own else (0, f.typical, f.typical)
        for f, own in zip(features, free, strict=True)
    ]
    spread, lowest, highest = reference.new_tensor(limits).view(-1, 3).T
    shifted = (reference.nan_to_num() + spread * moves).clamp(lowest, highest)
    return shifted.masked_fill(reference.isnan(), torch.nan)


def _smoothed(moves: Tensor, grid: tuple[int, ...], amount: float) -> Tensor:
    if not moves.numel():
        return moves
    planes = moves.transpose(1, 2).unflatten(2, grid or (-1,))
    pool = nn.functional.avg_pool2d if planes.ndim == 4 else nn.functional.avg_pool1d
    blurred = pool(nn.functional.pad(planes, (1, 1) * (planes.ndim - 2), "replicate"), 3, 1)
    return planes.lerp(blurred, amount).flatten(2).transpose(1, 2)


def _record(activation: float, case: Batch) -> dict[str, Any]:
    series, static = (x[0].double().round(decimals=3).tolist() for x in (case.series, case.static))
    return {"activation": activation, "series": series, "static": static}
