"""What the networks for EEG and images share: their backbone, and their side of the seam."""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar

import torch
from torch import Tensor, nn

from datamodules.core.batch import Batch
from zoo.core.model import Model, Output
from zoo.encoders.grid import GridEncoder

WIDEST_MAP = 10
"""An image is halved until its feature map has at most so many cells a side."""
CELLS_PER_SECOND = 12
"""The same for EEG."""


class Block(nn.Module):
    """Convolution, batch norm and ReLU. An even kernel halves the map, and keeps it centred."""

    def __init__(self, inputs: int, outputs: int, kernel: int, along_time: bool) -> None:
        super().__init__()
        shape = (1 if along_time else kernel, kernel)
        stride, padding = (
            (2 - shape[0] % 2, 2 - kernel % 2),
            ((shape[0] - 1) // 2, (kernel - 1) // 2),
        )
        self.conv = nn.Conv2d(inputs, outputs, shape, stride, padding, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, maps: Tensor) -> Tensor:
        conv, norm = self.conv, self.norm
        if norm.training:
            return torch.relu(norm(conv(maps)))
        # As one weighted sum it is faster, and it is what LRP's rule is about.
        assert norm.running_mean is not None and norm.running_var is not None
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        weight, bias = (
            conv.weight * scale[:, None, None, None],
            norm.bias - scale * norm.running_mean,
        )
        return torch.conv2d(maps, weight, bias, conv.stride, conv.padding).relu()


class Backbone(nn.Sequential):
    """[case, colour, row, column] -> [case, width, fewer rows, fewer columns]"""

    def __init__(self, encoder: GridEncoder, filters: int) -> None:
        task = encoder.task
        excess = task.rate / CELLS_PER_SECOND if encoder.is_signal else task.grid[0] / WIDEST_MAP
        halvings = max(1, int(excess - 1e-9).bit_length())
        if encoder.is_signal:
            plan = [(8, 1), *[(6, 2)] * (halvings - 1), (3, 3)]
        else:
            stem = [(4, 1)] * (halvings - 2) or [(3, 1)]
            plan = [*stem, *[(4, 2), (3, 2)] * (halvings > 1), (4, 4), (3, 4)]
        widths = [encoder.colours, *(filters * times for _, times in plan)]
        steps = zip(widths, widths[1:], plan, strict=False)
        super().__init__(*(Block(a, b, kernel, encoder.is_signal) for a, b, (kernel, _) in steps))
        self.width = widths[-1]


class GridModel(Model):
    kinds: ClassVar[tuple[str, ...]] = ("eeg", "images")
    latent_layer = "summary"

    encoder: GridEncoder

    @abstractmethod
    def look(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """[case, state] from the layer `summary`, and the [case, map, row, column] behind it."""

    def can_stop(self, progress: float) -> bool:
        """Early epochs can be lucky on so few cases, and two of these models train in phases."""
        return progress >= 0.7

    def forward_features(self, channels: Tensor, lengths: Tensor) -> Tensor:
        return self.look(self.encoder.picture(channels))[0][:, None]

    def forward(self, batch: Batch) -> Output:
        channels = self.encoder(batch)
        states, maps = self.look(self.encoder.picture(channels))
        return replace(self.forward_head(states[:, None], channels[:, -1:]), maps=maps)
