"""A Transformer encoder (Vaswani et al. 2017): read at each hour, or pooled over events.

The state starts as h_i = W x_i + p / (1 + i), and each layer adds two terms to it:

    q, k, v = W norm(h)                                  for each head
    a_ij = softmax_j(q_i . k_j / sqrt(d) - s (i - j))    over i - window < j <= i
    h_i += W_o concat over heads(sum_j a_ij v_j)
    h_i += W_2 gelu(W_1 norm(h_i))

It departs from the paper in three ways. The norm comes before each term (Xiong et al. 2020) and
only rescales (Zhang and Sennrich 2019). Order is given by a penalty s on distance (Press et al.
2022) and a mark p of the beginning, not by embedded positions, so a record may be longer than any
in training. And a step attends only to the `window` steps that end with it (after Beltagy et al.
2020), so cost grows in line with length.

For LRP, the attention weights and the norms' divisors are gates (Ali et al. 2022).
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from datamodules.core.errors import InputError
from datamodules.core.schema import Schema
from datamodules.core.task import last_step
from zoo.core.bagged import Bagged
from zoo.layers.functional import gate, pooled

type Band = tuple[slice, slice, Tensor]
"""Some steps, those that they can attend to, and [..., head, step, other step] numbers."""


class Norm(nn.Module):
    """It has no weights, since a linear layer follows it. Near zero it is linear, not a jump."""

    def forward(self, states: Tensor) -> Tensor:
        return states * gate((states.square().mean(-1, keepdim=True) + 0.1).rsqrt())


class Layer(nn.Module):
    def __init__(self, size: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.norm, self.dropout = heads, Norm(), nn.Dropout(dropout)
        self.query_key_value = nn.Linear(size, 3 * size)
        self.mix = nn.Linear(size, size)
        self.dense = nn.Sequential(nn.Linear(size, 2 * size), nn.GELU(), nn.Linear(2 * size, size))

    def forward(self, states: Tensor, penalties: list[Band]) -> tuple[Tensor, list[Band]]:
        """[case, step, unit] -> the same, and the attention weights."""
        parts = self.query_key_value(self.norm(states)).unflatten(2, (3, self.heads, -1))
        queries, keys, values = parts.permute(2, 0, 3, 1, 4).contiguous()
        queries = queries * queries.shape[3] ** -0.5
        weights = [
            (own, others, gate((queries[:, :, own] @ keys[:, :, others].mT - penalty).softmax(3)))
            for own, others, penalty in penalties
        ]
        read = torch.cat([share @ values[:, :, others] for _, others, share in weights], 2)
        states = states + self.dropout(self.mix(read.transpose(1, 2).flatten(2)))
        return states + self.dropout(self.dense(self.norm(states))), weights


class Transformer(Bagged):
    def __init__(
        self,
        schema: Schema,
        hidden_size: int = 48,
        depth: int = 2,
        heads: int = 2,
        window: int = 48,
        bag_size: int = 0,
        dropout: float = 0.2,
        encoder: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(schema, encoder)
        if min(heads, window) < 1 or hidden_size % heads:
            raise InputError(
                "model.window and model.heads must be at least 1, and model.hidden_size a "
                "multiple of model.heads."
            )
        self.heads, self.window = heads, window
        self.projection = nn.Linear(self.encoder.width, hidden_size)
        self.beginning = nn.Parameter(torch.randn(hidden_size) / 4)
        self.blocks = nn.ModuleList(Layer(hidden_size, heads, dropout) for _ in range(depth))
        self.norm = Norm()
        self.add_head(hidden_size * (1 + self.encoder.of_events), bag_size, dropout)

    def project(self, channels: Tensor) -> Tensor:
        return channels if self.bag else self.projection(channels)

    def in_order(self, projected: Tensor, lengths: Tensor) -> Tensor:
        states = self.projection(projected) if self.bag else projected
        return self._read_out(self._encode(states)[0], lengths)

    def attention(self, channels: Tensor, lengths: Tensor) -> Tensor:
        """[case, step] each step's share in the last prediction, by attention rollout.

        From the steps that the head reads, each layer passes half of a step's share on by the mean
        of its heads' weights, and leaves half, for the residual (Abnar and Zuidema 2020).
        """
        states, layers = self._encode(self.projection(channels))
        states = states.detach().requires_grad_()
        with torch.enable_grad():
            read = last_step(self._read_out(states, lengths), lengths).mean(1)
            shares = torch.autograd.grad(read.sum(), states)[0].sum(2)
        for weights in reversed(layers):
            passed = torch.zeros_like(shares)
            for own, others, weight in weights:
                passed[:, others] += (shares[:, None, own] @ weight.mean(1))[:, 0]
            shares = (shares + passed) / 2
        return shares

    def _encode(self, states: Tensor) -> tuple[Tensor, list[list[Band]]]:
        step = torch.arange(states.shape[1], device=states.device)
        penalties, layers = list(self._penalties(step)), []
        states = states + self.beginning / (1 + step[:, None])
        for block in self.blocks:
            states, weights = block(states, penalties)
            layers.append(weights)
        return self.norm(states), layers

    def _read_out(self, states: Tensor, lengths: Tensor) -> Tensor:
        return pooled(states, lengths) if self.encoder.of_events else states

    def _penalties(self, step: Tensor) -> Iterator[Band]:
        """Infinite for a step that is too far or is later, as all padding is."""
        slopes = 2 ** (-8 * torch.arange(1, self.heads + 1, device=step.device) / self.heads)
        for start in range(0, len(step), self.window):
            own = slice(start, start + self.window)
            others = slice(max(start - self.window, 0), own.stop)
            back = step[own, None] - step[others]
            hidden = (back < 0) | (back >= self.window)
            yield own, others, torch.where(hidden, torch.inf, slopes[:, None, None] * back)
