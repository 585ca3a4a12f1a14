"""Layer-wise relevance propagation (Bach et al. 2015; for LSTMs, Arras et al. 2017).

Each rule is a forward pass that gives the same output but a modified gradient, so that input x
gradient is the relevance:

    sum z = w . x + b     R(x_i) = R(z) w_i x_i / (z + epsilon sign z)
    activation f(z)       R(z) = R(f(z))
    gate x signal         all to the signal, none to the gate
    convolution           as a sum, with each positive w_i x_i counted 1 + gamma times

Relevance starts at the log-odds. A model's closing formula, such as the concept net's product of
relevance and concept, passes it on by its local slopes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from explain.methods.base import Method
from explain.players.base import Attribution, Contrast
from explain.question import Question
from zoo.core.model import Model, gate

SUMS = {nn.functional.linear, torch.conv1d, torch.einsum}
ACTIVATIONS = {torch.tanh, Tensor.tanh, nn.functional.silu, nn.functional.gelu}
"""Those that are zero at zero. The gradient of a ReLU already is its rule."""
WITHOUT_RULE = (nn.GRU, nn.RNN, nn.RNNCellBase, nn.LayerNorm, nn.MultiheadAttention, nn.Sigmoid)


@dataclass
class LRP(Method):
    name = "lrp"
    epsilon: float = 0.01
    gamma: float = 0.25

    def refusal(self, model: Model, question: Question) -> str | None:
        if not model.differentiable:
            return "it is not a network"
        layer = next((m for m in model.modules() if isinstance(m, WITHOUT_RULE)), None)
        return None if layer is None else f"there is no rule for its {type(layer).__name__}"

    def attribute(self, contrasts: list[Contrast], seed: int) -> list[Attribution]:
        record = contrasts[0]
        channels = record.present.clone().requires_grad_()
        with torch.enable_grad():
            with Rules(self.epsilon, self.gamma):
                output = record.model.final(channels, record.lengths)
            if record.target.concept is None:
                own = record.target.classes[:, None]
                others = output.logits.scatter(1, own, -torch.inf).logsumexp(1)
                start = output.logits.gather(1, own)[:, 0] - others
            else:
                start = record.target(output, torch.arange(len(channels)))
            (slopes,) = torch.autograd.grad(start.sum(), channels)
        # A channel counts from its baseline value, which belongs with the first layer's bias.
        return [contrast.from_slopes(slopes, "relevance") for contrast in contrasts]


class Rules(TorchFunctionMode):
    """Applies the rules to the functions called inside it, and leaves nothing on the model."""

    def __init__(self, epsilon: float, gamma: float = 0.0) -> None:
        super().__init__()
        self.epsilon, self.gamma = epsilon, gamma

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is torch.lstm:
            return self._lstm(*args)
        if func is torch.conv2d:
            return self._convolution(*args)
        if func is gate:
            return args[0].detach()
        if func in ACTIVATIONS:
            return _through(func, args[0])
        result = func(*args, **(kwargs or {}))
        return self._sum(result) if func in SUMS else result

    def _sum(self, z: Tensor) -> Tensor:
        size = z.detach().abs()
        return _with_slope(z, z, size / (size + self.epsilon).clamp(min=1e-30))

    def _convolution(self, maps: Tensor, weight: Tensor, bias: Tensor | None, *rest: Any) -> Tensor:
        """The gamma rule (Montavon et al. 2019). A negative sum favours its negative parts."""
        z = torch.conv2d(maps, weight, bias, *rest)
        sizes = torch.conv2d(maps.abs(), weight.abs(), None if bias is None else bias.abs(), *rest)
        favoured = z + self.gamma * (z + z.detach().sign() * sizes) / 2
        return _with_slope(z, favoured, (z / favoured).detach().nan_to_num())

    def _lstm(
        self,
        inputs: Tensor,
        initial: tuple[Tensor, Tensor],
        weights: list[Tensor],
        has_biases: bool,
        layers: int,
        dropout: float,
        training: bool,
        bidirectional: bool,
        batch_first: bool,
    ) -> tuple[Tensor, Tensor, Tensor]:
        sequence = inputs.transpose(0, 1) if batch_first else inputs
        directions, each = 1 + bidirectional, 4 if has_biases else 2
        finals = []
        for layer in range(layers):
            outputs = []
            for backwards in range(directions):
                k = layer * directions + backwards
                from_input, from_state, *biases = weights[k * each : (k + 1) * each]
                h, c, states = initial[0][k], initial[1][k], []
                driven = (sequence.flip(0) if backwards else sequence) @ from_input.T + sum(biases)
                for step in driven:
                    admit, forget, signal, emit = (step + h @ from_state.T).chunk(4, dim=1)
                    admit, forget, emit = (g.detach().sigmoid() for g in (admit, forget, emit))
                    c = self._sum(forget * c + admit * _through(torch.tanh, self._sum(signal)))
                    h = emit * _through(torch.tanh, c)
                    states.append(h)
                outputs.append(torch.stack(states[::-1] if backwards else states))
                finals.append((h, c))
            sequence = torch.cat(outputs, dim=2)
        hidden, cell = (torch.stack(parts) for parts in zip(*finals, strict=True))
        return sequence.transpose(0, 1) if batch_first else sequence, hidden, cell


def _with_slope(value: Tensor, of: Tensor, slope: Tensor) -> Tensor:
    return value.detach() + (of - of.detach()) * slope


def _through(activation: Callable[..., Tensor], z: Tensor) -> Tensor:
    nonzero = z.detach().masked_fill(z == 0, 1e-6)
    return _with_slope(activation(z.detach()), z, activation(nonzero) / nonzero)
