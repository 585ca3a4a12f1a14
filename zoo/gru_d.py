"""GRU-D (Che et al. 2018): a GRU whose inputs and state fade while nothing is measured.

With m for whether a variable is measured, x' for its latest value, and delta for the time since it
was last measured before this hour:

    gamma = exp(-max(0, W delta + b))        W is diagonal for the inputs, and full for the state
    x = m x' + (1 - m) gamma_x x'            the value fades to the typical one, which is 0
    h = gamma_h * h
    r, z = sigmoid(W x + U h + V m + b)
    h = (1 - z) * h + z * tanh(W x + r * U h + V m + b)

It departs from the paper in four ways. A value fades to the median, not the mean. The reset gate
comes after U, as in PyTorch's GRU. The gates also read the encoder's other channels, which do not
fade. And an event has nothing missing, so in a trace only the state fades, with the logarithm of
the time since the event before, and the states are pooled.
"""

from typing import Any

import torch
from torch import Tensor, nn

from datamodules.core.batch import Batch
from datamodules.core.errors import InputError
from datamodules.core.schema import Schema
from zoo.core.bagged import Bagged
from zoo.encoders.base import Encoder
from zoo.encoders.hourly import History, HourlyEncoder
from zoo.layers.functional import gate, pooled


class GapEncoder(HourlyEncoder):
    """Adds each variable's m, and its delta in days, so that both follow any edit of a record."""

    def __init__(self, schema: Schema, reads_history: bool, **settings: Any) -> None:
        super().__init__(schema, reads_history, **settings)
        if "latest" not in self.summaries:
            raise InputError("model=gru_d needs 'latest' among encoder.summaries. Add it.")
        self.names += [f"{f.name}:{name}" for name in ("measured", "gap") for f in schema.series]
        self.owners = torch.cat([self.owners, torch.arange(len(schema.series)).repeat(2)])
        self.width = len(self.names)

    def _derive(self, cells: Tensor, batch: Batch) -> Tensor:
        history = History(batch.series)
        before = nn.functional.pad(history.latest, (0, 0, 1, 0))[:, :-1]
        added = torch.cat([history.measured.float(), (history.hour - before) / 24], 2)
        return torch.cat([super()._derive(cells, batch), added.expand(len(cells), -1, -1)], 2)


class Decay(nn.Module):
    """[..., gap] -> gamma: [..., size], or without a size one for each gap."""

    def __init__(self, gaps: int, size: int | None = None) -> None:
        super().__init__()
        # A negative rate would start out clamped, and never learn.
        rates = torch.rand(gaps) if size is None else torch.rand(size, gaps) / (4 * max(gaps, 1))
        self.weight, self.bias = nn.Parameter(rates), nn.Parameter(torch.zeros(len(rates)))

    def forward(self, gaps: Tensor) -> Tensor:
        rates = gaps * self.weight if self.weight.ndim == 1 else gaps @ self.weight.T
        return gate((-(rates + self.bias).clamp(min=0)).exp())


class GRUD(Bagged):
    def __init__(
        self,
        schema: Schema,
        hidden_size: int = 48,
        bag_size: int = 0,
        dropout: float = 0.2,
        encoder: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(schema, encoder)
        names, of_events = self.encoder.names, self.encoder.of_events
        variables = [] if of_events else [feature.name for feature in schema.series]
        gaps = [f"{name}:gap" for name in variables] or [n for n in names if n == "event gap"]
        self.reads = {
            "latest": [f"{name}:latest" for name in variables],
            "measured": [f"{name}:measured" for name in variables],
            "gaps": gaps,
            "inputs": [name for name in names if of_events or name not in gaps],
        }
        """The names of the channels that play each part."""
        for part, own in self.reads.items():
            at = torch.tensor([names.index(name) for name in own], dtype=torch.long)
            self.register_buffer(part, at, persistent=False)
        self.input_decay = None if of_events else Decay(len(gaps))
        self.state_decay = Decay(len(gaps), hidden_size)
        self.from_input = nn.Linear(len(self.reads["inputs"]), 3 * hidden_size)
        self.from_state = nn.Linear(hidden_size, 3 * hidden_size, bias=False)
        self.add_head(hidden_size * (1 + of_events), bag_size, dropout)

    def make_encoder(self, reads_history: bool, settings: dict[str, Any]) -> Encoder:
        if self.task.kind == "icu":
            return GapEncoder(self.schema, reads_history, **settings)
        return super().make_encoder(reads_history, settings)

    def in_order(self, channels: Tensor, lengths: Tensor) -> Tensor:
        parts = (channels.index_select(2, self.get_buffer(part)) for part in self.reads)
        latest, measured, gaps, inputs = parts
        driven = self.from_input(inputs)
        if self.input_decay is not None:
            faded = latest * gate((1 - measured) * (1 - self.input_decay(gaps)))
            driven = driven - faded @ self.from_input.weight[:, self.get_buffer("latest")].T
        size = self.from_state.in_features
        state, states = channels.new_zeros((len(channels), size)), []
        steps = (x.unbind(1) for x in (*driven.split([2 * size, size], 2), self.state_decay(gaps)))
        for to_gates, to_signal, kept in zip(*steps, strict=True):
            state = kept * state
            own_gates, own_signal = self.from_state(state).split([2 * size, size], 1)
            reset, update = gate((to_gates + own_gates).sigmoid()).chunk(2, 1)
            state = state + update * ((to_signal + reset * own_signal).tanh() - state)
            states.append(state)
        stacked = torch.stack(states, 1)
        return pooled(stacked, lengths) if self.encoder.of_events else stacked

    def arrays(self) -> dict[str, tuple[Tensor, list[str] | None]]:
        by_gap = ("input_decay.weight", "input_decay.bias", "state_decay.weight")
        along = dict.fromkeys(by_gap, self.reads["gaps"])
        along["from_input.weight"] = self.reads["inputs"]
        return {name: (array, along.get(name)) for name, array in self.state_dict().items()}
