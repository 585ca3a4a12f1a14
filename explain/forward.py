"""The number that is explained, as a function of embedded inputs."""

from dataclasses import dataclass

from torch import Tensor

from zoo.core.model import Model, Output


@dataclass(frozen=True)
class ForwardFunc:
    """A column of the model's estimates, or else a concept. `cases` says whose each row is."""

    model: Model
    target: Tensor
    """[case] the column."""
    concept: int | None = None
    linked: bool = False
    """On the outcome's unbounded scale, such as the log-odds."""

    @property
    def scale(self) -> str:
        own = self.model.outcome.link_scale if self.linked else self.model.outcome.scale
        return own if self.concept is None else "SOFA points"

    def __call__(self, channels: Tensor, lengths: Tensor, cases: Tensor) -> Tensor:
        return self.of(self.model.forward_last(channels, lengths), cases)

    def projected(self, projected: Tensor, last: Tensor, lengths: Tensor, cases: Tensor) -> Tensor:
        return self.of(self.model.forward_projected(projected, last, lengths), cases)

    def of(self, output: Output, cases: Tensor | slice) -> Tensor:
        if self.concept is not None:
            assert output.concepts is not None
            return output.concepts[:, self.concept]
        convert = self.model.outcome.link if self.linked else self.model.outcome.estimates
        return convert(output.logits).gather(1, self.target[cases, None])[:, 0]
