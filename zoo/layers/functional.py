"""Small operations that several architectures need."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import wrap_torch_function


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


@contextmanager
def noting_layers(module: nn.Module, ran: list[str]) -> Iterator[None]:
    """Add to `ran` the name of each innermost layer with weights, as it runs."""
    with ExitStack() as hooks:
        for name, layer in module.named_modules():
            if not any(True for _ in layer.children()) and any(True for _ in layer.parameters()):
                hooks.enter_context(layer.register_forward_hook(lambda *_, n=name: ran.append(n)))
        yield
