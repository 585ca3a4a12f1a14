"""Attention weights, as a ranking of hours or events that must pass the same checks as any other.

They say where a model looked, and not what it found there, so they can fail those checks (Jain and
Wallace 2019). No model has them among its default explainers.
"""

from dataclasses import dataclass
from typing import Protocol, cast, runtime_checkable

import torch
from torch import Tensor

from explain.attribution import Attribution
from explain.methods.base import Method
from explain.players.base import Players
from explain.players.hourly import HourlyPlayers
from explain.players.trace import TracePlayers
from explain.question import Question
from zoo.core.model import Model

SCALE = "attention share"


@runtime_checkable
class Attends(Protocol):
    def attention(self, channels: Tensor, lengths: Tensor) -> Tensor:
        """[case, step] each step's share of the attention behind the last prediction."""


@dataclass
class Attention(Method):
    """A weight has no sign, so all take that of the step from the baseline to the estimate."""

    name = "attention"

    def refusal(self, model: Model, question: Question) -> str | None:
        return None if isinstance(model, Attends) else "it has no attention weights"

    def attribute(self, parts: list[Players], seed: int) -> list[Attribution]:
        record = parts[0]
        shares = cast(Attends, record.model).attention(record.present, record.lengths)
        shares = shares.where(record.ends.diff() >= 0, -shares)
        found = [Attribution(shares.new_zeros(part.active.shape), SCALE) for part in parts]
        if isinstance(record, HourlyPlayers):
            found[0].cells = cells = _on_readings(shares, record.edited)
            found[0].features[:, : cells.shape[2]] = cells.sum(1)
        else:
            found[0] = _on_events(shares, record)
        return found


def _on_readings(shares: Tensor, readings: Tensor) -> Tensor:
    """An hour's readings share its weight equally, with that of any empty hours that follow it."""
    hour = torch.arange(shares.shape[1], device=shares.device)
    latest = (readings.any(2) * hour).cummax(1).values
    gathered = torch.zeros_like(shares).scatter_add_(1, latest, shares)
    return readings * (gathered / readings.sum(2).clamp(min=1))[..., None]


def _on_events(shares: Tensor, record: Players) -> Attribution:
    trace = cast(TracePlayers, record)
    features = shares.new_zeros(trace.active.shape).scatter_add_(1, trace.group, shares)
    return Attribution(features, SCALE, steps=None if trace.question.by_event else shares)
