"""The respiratory SOFA score as it stands, which is where its forecast starts.

It comes from a PaO2 and the FiO2 at that time, a pairing that a network learns badly from few
stays. No channel may mix two variables, so they are paired here, behind the seam. Ramps stand in
for the thresholds, since Integrated Gradients cannot cross a step.
"""

from math import exp

import numpy as np
import torch
from torch import Tensor, nn

from zoo.encoders.hourly import FRESH_HOURS, HourlyEncoder

VALID_HOURS = {"pao2": 0, "fio2": 4, "ventilated": 4}
RATIOS = (400, 300, 200, 100)
"""A point for a PaO2/FiO2 below each (Vincent et al. 1996). The last two need ventilation."""
RAMP_MMHG = 4
PERSISTING = 0.9


class GasPoints(nn.Module):
    """The channels in `reads`, [case, hour, read] -> [case, hour, concept] to add to the forecasts.

    That is zero for the other organs, before the first pair, and without those channels.
    """

    reads: Tensor
    is_lung: Tensor
    weight: Tensor

    def __init__(self, encoder: HourlyEncoder) -> None:
        super().__init__()
        names = encoder.names
        has = [n for n in VALID_HOURS if {f"{n}:latest", f"{n}:freshness"} <= set(names)]
        self.names = has if has[:2] == ["pao2", "fio2"] else []
        reads = [names.index(f"{n}:{kind}") for kind in ("latest", "freshness") for n in self.names]
        self.values = nn.ModuleList(RawValue(encoder, name) for name in self.names)
        self.register_buffer("reads", torch.tensor(reads, dtype=torch.long), persistent=False)
        is_lung = [concept.name == "respiration" for concept in encoder.schema.task.concepts]
        self.register_buffer("is_lung", torch.tensor(is_lung), persistent=False)
        self.register_buffer("weight", torch.tensor(PERSISTING))

    def forward(self, channels: Tensor) -> Tensor:
        if not self.names:
            return channels.new_zeros((*channels.shape[:2], len(self.is_lung)))
        # Nothing before this layer is trained, so training spares itself its gradient.
        channels = channels.detach() if self.training else channels
        scores, freshness = (each.split(1, 2) for each in channels.float().chunk(2, 2))
        pao2, fio2, *ventilated = (raw(own) for raw, own in zip(self.values, scores, strict=True))
        valid = [_is_valid(f, VALID_HOURS[n]) for f, n in zip(freshness, self.names, strict=True)]
        below = [_ramp((ratio * fio2 - pao2) / RAMP_MMHG) for ratio in RATIOS]
        points, paired = below[0] + below[1], valid[0].minimum(valid[1])
        if ventilated:
            points = points + (below[2] + below[3]).minimum(2 * ventilated[0].minimum(valid[2]))
        hour = torch.arange(channels.shape[1], device=channels.device)[:, None]
        latest = ((paired >= paired.cummax(1).values) * hour).cummax(1).values
        points = points.minimum(len(RATIOS) * paired).gather(1, latest)
        return points * (self.weight * self.is_lung)


class RawValue(nn.Module):
    """[..., 1] a variable's normal score -> its value in clinical units."""

    starts: Tensor
    bends: Tensor

    def __init__(self, encoder: HourlyEncoder, name: str) -> None:
        super().__init__()
        position = [feature.name for feature in encoder.schema.series].index(name)
        knots = np.array(encoder.schema.series[position].knots)
        levels = encoder.scores.level[position, 1 : len(knots) + 1].numpy()
        starts, first = np.unique(levels, return_index=True)
        slopes = np.diff(knots[first]) / np.diff(starts)
        self.lowest = float(knots[0])
        self.register_buffer("starts", torch.tensor(starts), persistent=False)
        self.register_buffer("bends", torch.tensor(np.diff(np.r_[0, slopes, 0])).float(), False)

    def forward(self, scores: Tensor) -> Tensor:
        return self.lowest + ((scores - self.starts).relu() * self.bends).sum(-1, keepdim=True)


def _is_valid(freshness: Tensor, hours: int) -> Tensor:
    stale, fresh = (exp(-(hours + margin) / FRESH_HOURS) for margin in (0.9, 0.1))
    return _ramp((freshness - stale) / (fresh - stale))


def _ramp(x: Tensor) -> Tensor:
    """A clamp to [0, 1], by operations for which relevance propagation has rules."""
    return (1 - (1 - x).relu()).relu()
