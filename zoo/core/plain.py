"""Any trained module behind the seam, given its inputs in the form that its own loader has."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from datamodules.core.batch import Batch
from datamodules.core.errors import InputError
from datamodules.core.schema import Schema
from datamodules.core.task import last_step
from zoo.core.model import Model, Output
from zoo.encoders.raw import RawEncoder
from zoo.layers.functional import noting_layers

RESHAPES = re.compile(r"View|Squeeze|Unsqueeze|Select|Slice|Reshape|Index|Clone|ToCopy")


@dataclass(frozen=True)
class Form:
    """How a module takes its inputs."""

    is_sequence: bool
    takes_lengths: bool
    steps: int | None
    """If every sequence is padded to so many."""
    padding: float
    dtype: torch.dtype
    gaps: bool
    """Some values are NaN."""
    by_step: bool
    """It has a label for each step, and so an output too."""

    def inputs(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
        """From [case, step, feature], whatever follows each case's last step."""
        if not self.is_sequence:
            return (x[:, 0].to(self.dtype),)
        x = nn.functional.pad(x, (0, 0, 0, (self.steps or int(lengths.max())) - x.shape[1]))
        is_padding = torch.arange(x.shape[1], device=x.device) >= lengths[:, None]
        x = x.masked_fill(is_padding[..., None], self.padding).to(self.dtype)
        return (x, lengths)[: 1 + self.takes_lengths]

    def call(self, function: Callable[..., Tensor], x: Tensor, lengths: Tensor) -> Tensor:
        """[case, output] at each case's last step. Long cases go first, as packing may need."""
        lengths, order = lengths.sort(descending=True, stable=True)
        found = function(*self.inputs(x[order], lengths))
        if not isinstance(found, Tensor):
            raise InputError(
                f"The module gives a {type(found).__name__}, and the callbacks need its logits. "
                "Pass forward=, a function of the module and its inputs that gives them."
            )
        if self.is_sequence and (found.ndim == 3 or self.by_step):
            found = last_step(found.reshape(len(x), found.shape[1], -1), lengths)
        return found.reshape(len(x), -1)[order.argsort()]


class Plain(Model):
    kinds = ("table", "sequence")
    encoder: RawEncoder

    def __init__(
        self, schema: Schema, module: nn.Module, form: Form, forward: Callable[..., Tensor]
    ) -> None:
        self.form = form
        super().__init__(schema)
        self.module, self.function = module, lambda *inputs: forward(module, *inputs)
        self.to_scores: Callable[[Tensor], Tensor] = lambda scores: scores
        device = next(module.parameters(), torch.empty(0)).device
        for part in (self.encoder, self.outcome):
            part.to(device)

    def make_encoder(self, reads_history: bool, settings: dict[str, Any]) -> RawEncoder:
        steps = self.form.steps or (RawEncoder.example_steps if self.form.is_sequence else 1)
        return RawEncoder(self.schema, self.form.gaps, steps)

    def try_out(self, channels: Tensor, lengths: Tensor) -> None:
        """On real cases, learn whether it gives probabilities, and which layer is its last."""
        ran = [""]
        with torch.enable_grad(), noting_layers(self.module, ran):
            together = self._scores(channels.clone().requires_grad_(), lengths)
        self.latent_layer, node = f"{ran[-1]}:input", together.grad_fn
        while node is not None and RESHAPES.search(node.name()):
            node = node.next_functions[0][0]
        if node is not None and node.name().startswith(("Sigmoid", "Softmax")):
            is_sigmoid = node.name().startswith("Sigmoid")
            self.to_scores = lambda p: p.logit(1e-7) if is_sigmoid else p.clamp(min=1e-30).log()
        short = lengths.argmin()[None]
        alone = self._scores(channels[short], lengths[short])
        if not torch.allclose(alone, together[short], rtol=1e-3, atol=1e-4):
            raise InputError(
                f"{self.name} gives a case another output alone than in a batch, so it reads the "
                "padding or other cases. Mask the padding, and read each case's own last step."
            )

    def _scores(self, channels: Tensor, lengths: Tensor) -> Tensor:
        return self.form.call(self.function, self.encoder.decode(channels), lengths).float()

    def forward_features(self, projected: Tensor, lengths: Tensor) -> Tensor:
        return self._scores(projected, lengths)[:, None]

    def forward_head(self, states: Tensor, channels: Tensor) -> Output:
        scores = self.to_scores(states)
        return Output(self.outcome(scores.diff() if scores.shape[-1] == 2 else scores))

    def call(self, method: str, batch: Batch) -> Tensor:
        """[case, output] of another of the module's methods."""
        inputs = self.encoder.decode(self.encoder(batch))
        return self.form.call(getattr(self.module, method), inputs, batch.lengths).float()

    def layers(self) -> dict[str, nn.Module]:
        return dict(self.module.named_modules())

    @property
    def code(self) -> type:
        return type(self.module)
