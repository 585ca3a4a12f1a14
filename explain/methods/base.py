"""What every attribution method declares, and the table of methods."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any, ClassVar

import torch
from torch import nn

from datamodules.core.errors import InputError, suggest
from explain.attribution import Attribution
from explain.methods.catalogue import CAPTUM, METHODS, PREFERRED
from explain.players.base import Players
from explain.question import Question
from zoo.core.model import Model


class Method(ABC):
    name: str
    details_add_up: ClassVar[bool] = True
    """A player's attribution is the sum of its cells' or events', so only those are written."""

    def refusal(self, model: Model, question: Question) -> str | None:
        """Why the method would be wrong here, if it would."""
        return None

    def is_sampled(self, model: Model) -> bool:
        return False

    @abstractmethod
    def attribute(self, parts: list[Players], seed: int) -> list[Attribution]:
        """An attribution for each of the parts. A case's result must not depend on the others."""

    def check(self, model: Model, question: Question) -> None:
        if reason := self.refusal(model, question):
            raise InputError(
                f"'{self.name}' cannot explain model={model.name}: {reason}. "
                "Use explain=[shap] or explain=[occlusion]."
            )


def make_method(name: str | type, **settings: Any) -> Method:
    """One of ours by its name, or one of Captum's by its class or its import path."""
    if isinstance(name, type) or name.startswith(CAPTUM):
        from explain.methods.captum import Captum

        return Captum(name, **settings)
    if name not in METHODS:
        raise InputError(f"There is no explainer '{name}'. {suggest(name, METHODS)}")
    method: Method = resolve_name(METHODS[name].path)(**settings)
    return method


def methods_for(model: Model, names: Iterable[str], settings: Mapping[str, Any]) -> list[Method]:
    """The named attribution methods, led by the model's own if it has one."""
    own = (
        n for n, m in METHODS.items() if m.is_own and not make_method(n).refusal(model, Question())
    )
    wanted = dict.fromkeys(name for name in (*own, *names) if name != PREFERRED)
    return [make_method(name, **settings.get(name, {})) for name in wanted]


@contextmanager
def explaining(model: nn.Module) -> Iterator[None]:
    """Frozen weights, no dropout, float32 and room for gradients, whatever the caller had set."""
    modes = {module: module.training for module in model.modules()}
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    try:
        model.eval().requires_grad_(False)
        with (
            torch.inference_mode(False),
            torch.no_grad(),
            torch.autocast(getattr(model, "device", torch.device("cpu")).type, enabled=False),
            # cuDNN has no backward pass for a recurrent layer outside training.
            torch.backends.cudnn.flags(enabled=False),
        ):
            yield
    finally:
        for module, training in modes.items():
            module.training = training
        for parameter in trainable:
            parameter.requires_grad_()
