"""An LSTM that is pretrained on many tasks at once, and the linear head that adapts it to one.

    score = output(state) + direct(channels)

`direct` lets a variable count that the LSTM never saw, while the LSTM itself stays frozen.
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from datamodules.core.names import words
from datamodules.core.schema import Schema
from datamodules.core.task import Task
from zoo.core.model import Model, Output
from zoo.layers.functional import take_saved_shapes
from zoo.layers.recurrent import Recurrent

NO_OUTCOME = "no outcome"
"""That of a model that was pretrained without labels."""


class Multitask(Model):
    kinds = ("icu",)
    latent_layer = "recurrent"
    head_pattern = r"^(output|direct|outcome)"

    heads: Tensor
    """[outcome, (*weights, bias, threshold)] from pretraining. A fine-tuned model has none."""
    head_names: Tensor

    def __init__(
        self,
        schema: Schema,
        hidden_size: int = 96,
        projection_size: int = 64,
        dropout: float = 0.1,
        encoder: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(schema, encoder)
        self.recurrent = Recurrent(self.encoder.width, projection_size, hidden_size)
        self.dropout = nn.Dropout(dropout)
        self.output = self.outcome.output_layer(hidden_size)
        self.direct = nn.Linear(self.encoder.width, self.output.out_features, bias=False)
        nn.init.zeros_(self.direct.weight)
        self.register_buffer("heads", torch.zeros((0, hidden_size + 2)))
        self.register_buffer("head_names", torch.zeros(0, dtype=torch.uint8))
        take_saved_shapes(self, "heads", "head_names")

    def project(self, channels: Tensor) -> Tensor:
        return self.recurrent.projection(channels)

    def forward_features(self, projected: Tensor, lengths: Tensor) -> Tensor:
        return self.recurrent(projected, lengths)

    def forward_head(self, states: Tensor, channels: Tensor) -> Output:
        return Output(self.outcome(self.output(self.dropout(states)) + self.direct(channels)))

    @property
    def pretrained_on(self) -> list[str]:
        """The outcome of each of `heads`."""
        return list(json.loads(bytes(self.head_names.tolist()) or "[]"))

    def keep_heads(self, heads: Mapping[str, Tensor]) -> None:
        self.heads = torch.cat([self.heads[:0], *(head[None] for head in heads.values())])
        self.head_names = self.head_names.new_tensor(list(json.dumps(list(heads)).encode()))

    @torch.no_grad()
    def use_head(self, outcome: str) -> None:
        head = self.heads[self.pretrained_on.index(outcome)]
        self.output.weight[0], self.output.bias[0] = head[:-2], head[-2]
        self.outcome.load_state_dict(
            {"slope": torch.ones(()), "offset": torch.zeros(1), "threshold": head[-1]}
        )

    def turn_to(self, task: Task) -> None:
        """Answer with the head whose name begins with a word of the task's outcome, if any does."""
        asked = {*words(task.outcome), task.classes[-1]}
        named = [name for name in self.pretrained_on if asked.intersection(words(name)[:1])]
        if named and self.task.outcome not in named:
            self.use_head(named[0])
            own = replace(self.task, outcome=named[0], classes=("0", "1"))
            self.schema = replace(self.schema, task=own)
