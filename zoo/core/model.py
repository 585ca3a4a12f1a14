"""The seam: all that training, prediction and every explainer know about a model."""

import inspect
from abc import ABC, abstractmethod
from annotationlib import Format
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from datamodules.core.batch import Batch
from datamodules.core.errors import InputError
from datamodules.core.schema import Schema
from datamodules.core.task import Concept, Task, last_step
from zoo.encoders.base import Encoder
from zoo.encoders.events import EventEncoder
from zoo.encoders.grid import GridEncoder
from zoo.encoders.hourly import HourlyEncoder
from zoo.encoders.table import TableEncoder
from zoo.outcomes.base import HeldOut, Outcome
from zoo.outcomes.classes import Classes
from zoo.outcomes.number import Number
from zoo.outcomes.survival import Survival

ENCODERS: dict[str, Callable[..., Encoder]] = {
    "icu": HourlyEncoder,
    "event_log": EventEncoder,
    "table": TableEncoder,
    "eeg": GridEncoder,
    "images": GridEncoder,
}
OUTCOMES: dict[str, Callable[[Task], Outcome]] = {
    "classes": Classes,
    "number": Number,
    "survival": Survival,
}


@dataclass
class Output:
    """Tensors are [case, step, ...], or [case, ...] for a single step."""

    logits: Tensor
    """[..., column] from which the outcome makes its estimates."""
    concepts: Tensor | None = None
    relevance: Tensor | None = None
    terms: Tensor | None = None
    """[..., term] parts of the log-odds: the concepts' own, `other`, and from `forward` `base`."""
    members: Tensor | None = None
    """[member, ..., class] the logits of an ensemble's members, which are trained apart."""
    maps: Tensor | None = None
    """[case, map, row, column] where in an EEG window or an image the network found what."""
    penalties: dict[str, Tensor] = field(default_factory=dict)
    """Parts of the training loss that need more than the output."""

    @property
    def probabilities(self) -> Tensor:
        return self.logits.float().softmax(-1)


class Model(nn.Module, ABC):
    """raw batch -> `encoder` -> channels -> `project` -> `forward_features` -> `forward_head`.

    A subclass takes the schema, its own settings, and last those of the `encoder`. They are kept
    in `hparams`, from which a saved model is built again.
    """

    kinds: ClassVar[tuple[str, ...]] = ("icu", "event_log", "table")
    """Of the data that it reads."""
    latent_layer = "encoder"
    """The submodule whose output is projected by default."""
    head_pattern = r"^(output|outcome)"
    """For the names of the arrays that belong to one outcome, and not to the inputs."""

    hparams: dict[str, Any]
    encoder: Encoder

    def __new__(cls, *arguments: Any, **named: Any) -> Self:
        model = super().__new__(cls)
        signature = inspect.signature(cls.__init__, annotation_format=Format.FORWARDREF)
        given = signature.bind_partial(model, *arguments, **named)
        given.apply_defaults()
        vars(model)["hparams"] = {
            k: v for k, v in given.arguments.items() if k not in ("self", "schema")
        }
        return model

    def __init__(
        self, schema: Schema, encoder: dict[str, Any] | None = None, reads_history: bool = True
    ) -> None:
        """Without `reads_history`, an hour's output depends on that hour's channels alone."""
        super().__init__()
        self.schema, self.outcome = schema, outcome_of(schema.task)
        self.progress = 1.0
        """The share of training that is done, for a model that trains in phases."""
        if (kind := schema.task.kind) not in self.kinds:
            raise InputError(
                f"model={self.name} reads {' and '.join(self.kinds)} data, and this is {kind} "
                "data. Choose another model."
            )
        self.encoder = self.make_encoder(reads_history, encoder or {})

    def make_encoder(self, reads_history: bool, settings: dict[str, Any]) -> Encoder:
        return ENCODERS[self.task.kind](self.schema, reads_history, **settings)

    def project(self, channels: Tensor) -> Tensor:
        """The model's first layer, if it is affine and all that `forward_features` needs.

        Explainers then blend two projected records, and spare that layer for each blend.
        """
        return channels

    def forward_features(self, projected: Tensor, lengths: Tensor) -> Tensor:
        """[case, step, channel] -> [case, step or 1, state]. No hour may read a later one."""
        return projected

    @abstractmethod
    def forward_head(self, states: Tensor, channels: Tensor) -> Output:
        """[..., state] and [..., channel] of the same steps -> the calibrated output."""

    def forward(self, batch: Batch) -> Output:
        """The output at every step of an hourly task, and else at one step."""
        channels, lengths = self.encoder(batch), batch.lengths.clamp(min=1)
        states = self.forward_features(self.project(channels), lengths)
        return self.forward_head(*(self.task.at_labels(x, lengths) for x in (states, channels)))

    def forward_last(self, channels: Tensor, lengths: Tensor) -> Output:
        """The output at each case's last step, from embedded inputs."""
        return self.forward_projected(self.project(channels), last_step(channels, lengths), lengths)

    def forward_projected(self, projected: Tensor, last: Tensor, lengths: Tensor) -> Output:
        """The same from the projected steps, and the channels of the last one."""
        return self.forward_head(
            last_step(self.forward_features(projected, lengths), lengths), last
        )

    def losses(self, output: Output, batch: Batch) -> dict[str, Tensor]:
        """`loss` is minimised, and picks the best epoch. Its parts, if any, are only logged."""
        apart = output.members if self.training and output.members is not None else [output.logits]
        return {"loss": torch.stack([self.outcome_loss(x, batch) for x in apart]).mean()}

    def outcome_loss(self, logits: Tensor, batch: Batch) -> Tensor:
        assert batch.labels is not None
        weights = self.task.weights(batch.labels, batch.lengths).flatten()
        rows = logits.flatten(0, 1), batch.labels.flatten(), batch.numbers.flatten()
        each = self.outcome.losses(*rows, self.encoder.smoothing)
        return (each * weights).sum() / weights.sum().clamp(min=1e-12)

    def calibrate(self, held: HeldOut) -> Tensor:
        """Fit to held-out predictions, and return their new logits."""
        return self.outcome.calibrate(held)

    def on_fit_start(self, batches: Iterable[Batch], seed: int) -> None:
        """Any first step of training that needs all the training cases."""

    def frozen(self) -> str | None:
        """A pattern for the names of the parameters that do not train at this `progress`."""
        return None

    def can_stop(self, progress: float) -> bool:
        """Whether an epoch that ends at this `progress` can count as the best."""
        return True

    def on_fit_end(self, batches: Callable[[], Iterable[Batch]], ids: Sequence[str]) -> None:
        """Any last step of training that needs all the training cases, whose `ids` are given."""

    def arrays(self) -> dict[str, tuple[Tensor, list[str] | None]]:
        """Each saved array, under a name that does not depend on the data.

        An array that reads only some of the channels comes with the names along its last axis.
        """
        return {name: (array, None) for name, array in self.state_dict().items()}

    def fixed_arrays(self) -> dict[str, Tensor]:
        """Those that are saved but never trained, and so are in no state dict. It may download."""
        return {}

    def layers(self) -> dict[str, nn.Module]:
        """By the names that a user knows."""
        return {name: layer for name, layer in self.named_modules() if name}

    @property
    def task(self) -> Task:
        return self.schema.task

    @property
    def concepts(self) -> tuple[Concept, ...]:
        """Those in terms of which it explains itself."""
        return ()

    @property
    def learns_from_marks(self) -> bool:
        """Whether experts' marks guide its training, or guided it."""
        return False

    @property
    def differentiable(self) -> bool:
        return any(True for _ in self.parameters())

    @property
    def device(self) -> torch.device:
        return self.outcome.slope.device

    @property
    def code(self) -> type:
        """The class that a user names to get this model."""
        return type(self)

    @property
    def is_custom(self) -> bool:
        return not self.code.__module__.startswith("zoo.")

    @property
    def name(self) -> str:
        return self.code.__name__ if self.is_custom else self.code.__module__.removeprefix("zoo.")


def outcome_of(task: Task) -> Outcome:
    return OUTCOMES[task.target_type](task)
