"""The seam: all that training, prediction and every explainer know about a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.overrides import wrap_torch_function

from datamodules.core.batch import Batch
from datamodules.core.errors import InputError
from datamodules.core.schema import Schema
from datamodules.core.task import NO_LABEL, Task, last_step
from zoo.encoders.base import Encoder
from zoo.encoders.events import EventEncoder
from zoo.encoders.grid import GridEncoder
from zoo.encoders.hourly import HourlyEncoder
from zoo.encoders.table import TableEncoder
from zoo.layers.platt import Platt

ENCODERS: dict[str, Callable[..., Encoder]] = {
    "icu": HourlyEncoder,
    "event_log": EventEncoder,
    "table": TableEncoder,
    "eeg": GridEncoder,
    "images": GridEncoder,
}


@dataclass
class Output:
    """Tensors are [case, step, ...], or [case, ...] for a single step."""

    logits: Tensor
    """[..., class] whose softmax is the probabilities."""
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
    """raw batch -> `encoder` -> channels -> `lift` -> `states` -> `head` -> `Output`.

    A subclass in `zoo/<name>.py` takes the schema, its settings and `encoder`, and first passes
    `locals()` on to here, so that it can be rebuilt from its saved folder.
    """

    kinds: ClassVar[tuple[str, ...]] = ("icu", "event_log", "table")
    why_not: ClassVar[str] = "does not read EEG or images, as cnn does"
    """Why it suits no other kind of data."""
    differentiable: ClassVar[bool] = True
    reads_history: ClassVar[bool] = True
    """False if an hour's output depends on that hour's channels alone."""
    forecasts_concepts: ClassVar[bool] = False
    latent_layer: ClassVar[str] = "encoder"
    """The submodule whose output is projected by default."""
    structure: ClassVar[Literal["linear", "trees", "branches"] | None] = None
    """What its score is a sum of, which gives Shapley values a short cut."""
    own_method: ClassVar[str | None] = None
    """The explainer that reads a self-explaining model's account of itself."""
    outcome_head: ClassVar[str] = r"^(output|platt|threshold)"
    """A pattern for the names of the arrays that belong to one outcome, and not to the inputs."""
    settled_from: ClassVar[float] = 0.0
    """The `progress` before which no epoch can count as the best."""

    progress = 1.0
    """The share of training that is done, for a model that trains in phases."""
    encoder: Encoder
    platt: Platt
    threshold: Tensor
    """The probability of the event from which it is the predicted class."""

    def __init__(self, schema: Schema, settings: dict[str, Any]) -> None:
        super().__init__()
        self.schema = schema
        self.settings = {
            name: value
            for name, value in settings.items()
            if name not in ("self", "schema", "__class__")
        }
        kind = schema.task.kind
        if kind not in self.kinds:
            raise InputError(f"model={self.name} {self.why_not}. Choose another model.")
        self.encoder = ENCODERS[kind](schema, self.reads_history, **settings["encoder"] or {})
        self.register_buffer("threshold", torch.tensor(0.5))

    def lift(self, channels: Tensor) -> Tensor:
        """The model's first layer, if it is affine and all that `states` needs.

        Explainers then blend two lifted records, and spare that layer for each blend.
        """
        return channels

    def states(self, lifted: Tensor, lengths: Tensor) -> Tensor:
        """[case, step, channel] -> [case, step or 1, state]. No hour may read a later one."""
        return lifted

    @abstractmethod
    def head(self, states: Tensor, channels: Tensor) -> Output:
        """[..., state] and [..., channel] of the same steps -> the calibrated output."""

    def calibrate(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Fit to held-out `labels` [row], given the present `logits`, and return the new ones."""
        return self.platt.fit(logits, labels)

    def prepare(self, batches: Iterable[Batch], seed: int) -> None:
        """Any first step of training that needs all the training cases."""

    def resting(self) -> str | None:
        """A pattern for the names of the parameters that do not train at this `progress`."""
        return None

    def conclude(self, batches: Callable[[], Iterable[Batch]], ids: Sequence[str]) -> None:
        """Any last step of training that needs all the training cases, whose `ids` are given."""

    def forward(self, batch: Batch) -> Output:
        """The output at every step of an hourly task, and else at one step."""
        channels, lengths = self.encoder(batch), batch.lengths.clamp(min=1)
        states = self.states(self.lift(channels), lengths)
        if not self.schema.task.hourly:
            states, channels = (last_step(x, lengths)[:, None] for x in (states, channels))
        return self.head(states, channels)

    def final(self, channels: Tensor, lengths: Tensor) -> Output:
        """The output at each case's last step, from embedded inputs."""
        return self.finish(self.lift(channels), last_step(channels, lengths), lengths)

    def finish(self, lifted: Tensor, last: Tensor, lengths: Tensor) -> Output:
        """The same from the lifted steps, and the channels of the last one."""
        return self.head(last_step(self.states(lifted, lengths), lengths), last)

    def losses(self, output: Output, batch: Batch) -> dict[str, Tensor]:
        """`loss` is minimised, and picks the best epoch. Its parts, if any, are only logged."""
        apart = output.members if self.training and output.members is not None else [output.logits]
        each = [outcome_loss(x, batch, self.schema.task, self.encoder.smoothing) for x in apart]
        return {"loss": torch.stack(each).mean()}

    def arrays(self) -> dict[str, tuple[Tensor, list[str] | None]]:
        """Each saved array, under a name that does not depend on the data.

        An array that reads only some of the channels comes with the names along its last axis.
        """
        return {name: (array, None) for name, array in self.state_dict().items()}

    def decide(self, probabilities: Tensor) -> Tensor:
        """The predicted class."""
        if probabilities.shape[-1] == 2:
            return (probabilities[..., 1] >= self.threshold).long()
        return probabilities.argmax(-1)

    @property
    def device(self) -> torch.device:
        return self.threshold.device

    @property
    def name(self) -> str:
        return type(self).__module__.removeprefix("zoo.")


@wrap_torch_function(lambda weights: (weights,))
def gate(weights: Tensor) -> Tensor:
    """Says that these weights only let a signal through, so that LRP gives them no relevance."""
    return weights


def take_saved_shapes(module: nn.Module, *buffers: str) -> None:
    """For buffers whose size only fitting tells."""

    def resize(module: nn.Module, saved: Mapping[str, Tensor], prefix: str, *_: Any) -> None:
        for name in buffers:
            own = module.get_buffer(name)
            setattr(module, name, own.new_empty(saved.get(prefix + name, own).shape))

    module.register_load_state_dict_pre_hook(resize)


def pooled(states: Tensor, lengths: Tensor) -> Tensor:
    """[case, step, unit] -> [case, 1, 2 * unit] each unit's maximum and mean over the real steps.

    What matters may lie anywhere in a long trace, and a last state would have forgotten it.
    """
    real = torch.arange(states.shape[1], device=states.device) < lengths[:, None]
    highest = (states + real.to(states).log()[..., None]).max(1, keepdim=True).values
    return torch.cat([highest, (real / lengths[:, None])[:, None].to(states) @ states], dim=2)


def step_weights(batch: Batch, task: Task) -> Tensor:
    """[case, step] each prediction's share of the loss.

    If only the last step is scored, later steps count for more, and the early ones still train.
    """
    assert batch.labels is not None
    weights = (batch.labels != NO_LABEL).float()
    if task.headline == "last":
        steps = torch.arange(1, weights.shape[1] + 1, device=weights.device)
        weights = weights * (steps / batch.lengths[:, None]) ** 2
    return weights / weights.sum()


def outcome_loss(logits: Tensor, batch: Batch, task: Task, smoothing: float = 0) -> Tensor:
    assert batch.labels is not None
    each = nn.functional.cross_entropy(
        logits.flatten(0, 1),
        batch.labels.flatten(),
        ignore_index=NO_LABEL,
        reduction="none",
        label_smoothing=smoothing,
    )
    return (each * step_weights(batch, task).flatten()).sum()
