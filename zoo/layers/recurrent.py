"""The LSTM that the recurrent networks share."""

import torch
from torch import Tensor, nn

from zoo.layers.functional import pooled


class Recurrent(nn.Module):
    """`projection` of [case, step, channel] -> [case, step, width], or with `pool` one step.

    Sequences are padded, not packed, since packing leaves the CPU's fast kernel. Padding follows
    the real steps and so cannot reach them; the backward direction stays exact by running on each
    sequence reversed within its own length.
    """

    def __init__(
        self,
        channels: int,
        projection_size: int,
        hidden_size: int,
        both_ways: bool = False,
        pool: bool = False,
    ) -> None:
        super().__init__()
        self.projection = nn.Linear(channels, projection_size)
        self.lstm = nn.LSTM(projection_size, hidden_size, batch_first=True)
        self.backward = (
            nn.LSTM(projection_size, hidden_size, batch_first=True) if both_ways else None
        )
        self.width, self.pool = hidden_size * (1 + both_ways) * (1 + pool), pool

    def forward(self, projected: Tensor, lengths: Tensor) -> Tensor:
        states = self.sequence(torch.tanh(projected), lengths)
        return pooled(states, lengths) if self.pool else states

    def sequence(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        states: Tensor = self.lstm(inputs)[0]
        if self.backward is None:
            return states
        cases, steps = inputs.shape[:2]
        step = torch.arange(steps, device=inputs.device)
        mirrored = torch.where(step < lengths[:, None], lengths[:, None] - 1 - step, step)
        rows = (mirrored + steps * torch.arange(cases, device=inputs.device)[:, None]).flatten()

        def mirror(values: Tensor) -> Tensor:
            return values.flatten(0, 1).index_select(0, rows).unflatten(0, (cases, steps))

        return torch.cat([states, mirror(self.backward(mirror(inputs))[0])], dim=2)
