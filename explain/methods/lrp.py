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

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from explain.attribution import Attribution
from explain.methods.base import Method, explaining
from explain.players.base import Players
from explain.question import Question
from zoo.core.model import Model
from zoo.layers.functional import gate

SUMS = {nn.functional.linear, torch.conv1d, torch.einsum}
ACTIVATIONS = {torch.tanh, Tensor.tanh, nn.functional.silu, nn.functional.gelu}
"""Those that are zero at zero. The gradient of a ReLU already is its rule."""
PASSED_ON = re.compile(
    r"AccumulateGrad|Add|Sub|Rsub|Neg|Sum|Mean|Cumsum|Cat|Stack|Split\w*|Unbind|Slice|Select|Index\w*|"
    r"Gather|MaskedFill|Where|Flip|Roll|Repeat|Expand|T|Transpose|Permute|(Uns|S)queeze|Clone|ToCopy|"
    r"\w*View|\w*Reshape\w*|Alias|AsStrided|CopySlices|\w*Pad\w*|\w*Pool\w*|A?[mM](ax|in)(imum)?|Abs|"
    r"(Leaky)?Relu|\w*BatchNorm\w*|Mul|Div|A?d*[mM][mv]|Bmm|Convolution"
)
"""The operations whose plain gradient is their rule: sums, selections and changes of shape."""
PRODUCTS = ("Mul", "Div", "Mm", "Bmm", "Mv")
"""These have one only while a single factor depends on the input."""


@dataclass
class LRP(Method):
    name = "lrp"
    epsilon: float = 0.01
    gamma: float = 0.25

    def refusal(self, model: Model, question: Question) -> str | None:
        if not model.differentiable:
            return "it is not a network"
        with explaining(model), torch.enable_grad(), Rules(self.epsilon, self.gamma):
            channels, lengths = model.encoder.example()
            states = model.forward_features(model.project(channels.requires_grad_()), lengths)
        unknown = next(_without_rule(states), None)
        return unknown and f"there is no rule for its {unknown}"

    def attribute(self, parts: list[Players], seed: int) -> list[Attribution]:
        record = parts[0]
        channels = record.present.clone().requires_grad_()
        with torch.enable_grad():
            with Rules(self.epsilon, self.gamma):
                output = record.model.forward_last(channels, record.lengths)
            start = replace(record.forward, linked=True).of(output, slice(None))
            (slopes,) = torch.autograd.grad(start.sum(), channels)
        # A channel counts from its baseline value, which belongs with the first layer's bias.
        return [players.from_slopes(slopes, "relevance") for players in parts]


def _without_rule(output: Tensor) -> Iterator[str]:
    """The operations behind an output that the rules left as they were, and have none for."""
    waiting, met = [output.grad_fn], set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in met:
            met.add(node)
            name = re.sub(r"Backward\d*|.*::", "", node.name())
            waiting += (inputs := [each for each, _ in node.next_functions if each is not None])
            if not PASSED_ON.fullmatch(name):
                yield name
            elif name in PRODUCTS and len(inputs) > 1:
                yield "product of two signals, as in attention or a gate"


class Rules(TorchFunctionMode):
    """Applies the rules to the functions called inside it, and leaves nothing on the model."""

    def __init__(self, epsilon: float, gamma: float = 0.0) -> None:
        super().__init__()
        self.epsilon, self.gamma = epsilon, gamma

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is torch.lstm and not isinstance(args[1], Tensor):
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
