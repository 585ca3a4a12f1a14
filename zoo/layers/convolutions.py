"""What the networks for EEG and images share: their backbone, and their side of the seam."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from datamodules.core.batch import Batch
from datamodules.core.errors import InputError
from datamodules.core.schema import Schema
from zoo.core.model import Model, Output
from zoo.encoders.grid import GridEncoder
from zoo.layers.pretrained import Pretrained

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


class Adapter(nn.Sequential):
    """What stands for a `Backbone` behind a pretrained network: it mixes each cell's features."""

    def __init__(self, inputs: int, filters: int) -> None:
        super().__init__(nn.Conv2d(inputs, 4 * filters, 1), nn.ReLU())
        self.width = 4 * filters


class GridModel(Model):
    """pictures -> `trunk`, if one is pretrained -> the subclass's `backbone` -> its `summary`.

    With `outside` above 0, the loss grows by so many times the share of the model's `attention`
    that lies outside the experts' marks.
    """

    kinds: ClassVar[tuple[str, ...]] = ("eeg", "images")
    latent_layer = "summary"

    encoder: GridEncoder

    def __init__(self, schema: Schema, encoder: dict[str, Any] | None, backbone: str) -> None:
        super().__init__(schema, encoder)
        self.trunk: Pretrained | None = None
        if backbone != "none":
            if self.encoder.is_signal:
                raise InputError("model.backbone is a network for images. Leave it out for EEG.")
            self.trunk, self.encoder.damps = Pretrained(self.encoder, backbone), False
            # A saved model holds the weights, and so names no file.
            self.hparams["backbone"] = self.trunk.frozen.source.name

    def layers_of(self, filters: int) -> Backbone | Adapter:
        """New layers that read what `seen` gives."""
        return Adapter(self.trunk.width, filters) if self.trunk else Backbone(self.encoder, filters)

    def seen(self, pictures: Tensor) -> Tensor:
        return self.trunk(pictures) if self.trunk else pictures

    @abstractmethod
    def look(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """[case, state] from the layer `summary`, and the [case, map, row, column] behind it."""

    def saliency(self, maps: Tensor) -> Tensor:
        """[case, row, column] how much the model draws on each cell. It is never negative."""
        return maps.sum(1)

    def can_stop(self, progress: float) -> bool:
        """Early epochs can be lucky on so few cases, and two of these models train in phases."""
        return progress >= 0.7

    def forward_features(self, channels: Tensor, lengths: Tensor) -> Tensor:
        return self.look(self.encoder.picture(channels))[0][:, None]

    def forward(self, batch: Batch) -> Output:
        # Labelled images return in every epoch and fold. New patients' are not kept.
        with self.trunk.keeping(batch.labels is not None) if self.trunk else nullcontext():
            return self.forward_batch(batch)

    def forward_batch(self, batch: Batch) -> Output:
        channels = self.encoder(batch)
        states, maps = self.look(self.encoder.picture(channels))
        return replace(self.forward_head(states[:, None], channels[:, -1:]), maps=maps)

    def losses(self, output: Output, batch: Batch) -> dict[str, Tensor]:
        outcome = super().losses(output, batch)["loss"]
        if not self.learns_from_marks or (marked := self.encoder.marked(batch)) is None:
            return {"loss": outcome, "outcome": outcome}
        assert output.maps is not None
        attention = self.saliency(output.maps.float())
        inside = nn.functional.adaptive_max_pool2d(marked.float(), attention.shape[1:])
        astray = (attention * (1 - inside)).sum((1, 2)) / attention.sum((1, 2)).clamp(min=1e-12)
        has = inside.amax((1, 2))
        outside = (astray * has).sum() / has.sum().clamp(min=1)
        loss = outcome + self.hparams["outside"] * outside
        return {"loss": loss, "outcome": outcome, "outside": outside}

    def on_fit_end(self, batches: Callable[[], Iterable[Batch]], ids: Sequence[str]) -> None:
        """A saved model claims no marks that its training cases lacked."""
        if self.learns_from_marks and not any(
            b.marks is not None and b.marks.any() for b in batches()
        ):
            self.hparams["outside"] = 0.0

    @property
    def learns_from_marks(self) -> bool:
        return bool(self.hparams["outside"])

    def fixed_arrays(self) -> dict[str, Tensor]:
        if self.trunk:
            self.trunk.fetch()
        return self._of_trunk()

    def arrays(self) -> dict[str, tuple[Tensor, list[str] | None]]:
        return super().arrays() | {name: (array, None) for name, array in self._of_trunk().items()}

    def _of_trunk(self) -> dict[str, Tensor]:
        return {f"trunk.{k}": v for k, v in self.trunk.fixed().items()} if self.trunk else {}
