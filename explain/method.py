"""What every attribution method declares, and the table of methods."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

import torch

from datamodules.errors import InputError, suggest
from explain.catalogue import METHODS
from explain.contrast import Attribution, Contrast
from zoo.model import Model


@dataclass(frozen=True)
class Question:
    """What to explain. By default: the estimate at the hour that stands for each case."""

    hour: int | None = None
    """Explain this hour, from the past alone."""
    since: int | None = None
    """Explain the change in the estimate since this earlier hour."""
    concept: str | None = None
    """Explain this organ's forecast, not the risk."""

    def check(self, model: Model) -> None:
        if min(self.hour or 0, self.since or 0) < 0:
            raise InputError("Hours count from 0. Give no negative hour or since.")
        if self.hour is not None and self.since is not None and self.since >= self.hour:
            raise InputError(f"since ({self.since}) must come before hour ({self.hour}).")
        if self.concept is not None:
            names = [c.name for c in model.schema.task.concepts if c.assessable]
            if not model.forecasts_concepts:
                raise InputError(f"model={model.name} has no concepts. Use model=sofa_concept.")
            if self.concept not in names:
                hint = suggest(self.concept, names)
                raise InputError(f"The model cannot assess '{self.concept}'. {hint}")


class Method(ABC):
    name: ClassVar[str]
    cells_add_up: ClassVar[bool] = True
    """A variable's attribution is the sum of its cells', so only the cells are written."""

    def refusal(self, model: Model, question: Question) -> str | None:
        """Why the method would be wrong here, if it would."""
        return None

    def is_sampled(self, model: Model) -> bool:
        return False

    @abstractmethod
    def attribute(self, contrasts: list[Contrast], seed: int) -> list[Attribution]:
        """An attribution for each contrast. A case's result must not depend on the others."""

    def check(self, model: Model, question: Question) -> None:
        if reason := self.refusal(model, question):
            raise InputError(
                f"'{self.name}' cannot explain model={model.name}: {reason}. "
                "Use explain=[shap] or explain=[occlusion]."
            )


def make_method(name: str, **settings: Any) -> Method:
    if name not in METHODS:
        raise InputError(f"There is no explainer '{name}'. {suggest(name, METHODS)}")
    module, _, attribute = METHODS[name].path.rpartition(".")
    method: Method = getattr(importlib.import_module(module), attribute)(**settings)
    return method


@contextmanager
def explaining(model: Model) -> Iterator[None]:
    """Frozen weights, no dropout, float32 and room for gradients, whatever the caller had set."""
    modes = {module: module.training for module in model.modules()}
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    try:
        model.eval().requires_grad_(False)
        with (
            torch.inference_mode(False),
            torch.no_grad(),
            torch.autocast(model.device.type, enabled=False),
            # cuDNN has no backward pass for a recurrent layer outside training.
            torch.backends.cudnn.flags(enabled=False),
        ):
            yield
    finally:
        for module, training in modes.items():
            module.training = training
        for parameter in trainable:
            parameter.requires_grad_()
