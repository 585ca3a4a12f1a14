"""A pretrained network that is never trained further, and so reads each image only once."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import safetensors.torch
import torch
from torch import Tensor, nn

from datamodules.core.errors import InputError
from datamodules.io.storage import atomic, cache_folder
from zoo.encoders.grid import GridEncoder
from zoo.layers.timm_networks import TimmNetwork

FIXED = "fixed."
"""How the names of the network's arrays begin in a saved model."""
ROUNDING = 1e-3
"""Scaling and unscaling moves a pixel by less than this."""


class Frozen:
    """Pixels -> feature maps. Its weights are fetched at first use, unless they were given.

    It is no module, and all copies of a model share it. So optimisers, weight averages and
    checkpoints pass it by.
    """

    def __init__(self, source: TimmNetwork, size: int) -> None:
        self.source, (self.network, self.side) = source, source.empty(size)
        self.keeps = False
        """Whether the features of new images go to the cache."""

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    @cached_property
    def digest(self) -> bytes:
        """Of the weights."""
        if not self.network.is_filled:
            with torch.inference_mode(False):
                arrays = self.source.trained(self.side).state_dict()
                self.network.load_state_dict(arrays | {"is_filled": torch.tensor(True)})
        digest = hashlib.sha256()
        for array in self.network.state_dict().values():
            digest.update(array.cpu().numpy().tobytes())
        return digest.digest()

    @cached_property
    def folder(self) -> Path:
        key = self.digest + f"{self.source.name} {self.side} {version('timm')}".encode()
        return cache_folder("features") / hashlib.sha256(key).hexdigest()[:32]

    def __call__(self, pixels: Tensor) -> Tensor:
        """Only real images, whose pixels are whole numbers, can recur and are looked up."""
        if pixels.requires_grad:
            return self._computed(pixels)
        whole = pixels.round().clamp(0, 255)
        is_real = (pixels - whole).abs().amax((1, 2, 3)) < ROUNDING
        pixels = torch.where(is_real[:, None, None, None], whole, pixels)
        files = [
            self.folder / hashlib.sha256(image.tobytes()).hexdigest()[:32] if real else None
            for image, real in zip(whole.byte().cpu().numpy(), is_real.tolist(), strict=True)
        ]
        found = {
            case: maps.to(pixels.device)
            for case, file in enumerate(files)
            if file and (maps := _stored(file)) is not None
        }
        if new := [case for case in range(len(pixels)) if case not in found]:
            for case, maps in zip(new, self._computed(pixels[new]), strict=True):
                found[case] = maps = maps.contiguous()
                if self.keeps and (file := files[case]):
                    with atomic(file) as scratch:
                        scratch.write_bytes(safetensors.torch.save({"maps": maps.cpu()}))
        return torch.stack([found[case] for case in range(len(pixels))])

    def _computed(self, pixels: Tensor) -> Tensor:
        network, device = self.network, pixels.device
        if network.mean.device != device:
            with torch.inference_mode(False):
                network.to(device)
        if pixels.shape[2] != self.side:
            pixels = nn.functional.interpolate(pixels, self.side, mode="bilinear")
        with torch.autocast(device.type, enabled=False):
            maps: Tensor = network(pixels)
        return maps


def _stored(file: Path) -> Tensor | None:
    try:
        return safetensors.torch.load(file.read_bytes())["maps"]
    except FileNotFoundError, safetensors.SafetensorError:
        return None


class Pretrained(nn.Module):
    """[case, colour, row, column] -> [case, width, fewer rows, fewer columns], standardised."""

    digest: Tensor
    """Of the weights that the model was trained on, which a checkpoint does not hold."""

    def __init__(self, encoder: GridEncoder, backbone: str) -> None:
        super().__init__()
        self.frozen = Frozen(TimmNetwork.named(backbone), encoder.task.grid[0])
        self.typical, self.spread = encoder.typical, encoder.spread
        self.width = self.frozen.network.width
        self.norm = nn.BatchNorm2d(self.width, momentum=None, affine=False)
        self.register_buffer("digest", torch.zeros(hashlib.sha256().digest_size, dtype=torch.uint8))
        self.register_load_state_dict_pre_hook(Pretrained._take_fixed)

    def forward(self, pictures: Tensor) -> Tensor:
        self.fetch()
        maps: Tensor = self.norm(self.frozen(pictures * self.spread + self.typical))
        return maps

    def fetch(self) -> None:
        """Get the network's weights, and see that they are those of any earlier training."""
        found = self.digest.new_tensor(list(self.frozen.digest))
        if not self.digest.any():
            self.digest.copy_(found)
        elif not self.digest.equal(found):
            raise InputError(
                f"This model was trained on other weights of {self.frozen.source.name}. Give its "
                "run's model/ folder, or restore the file of model.backbone."
            )

    @contextmanager
    def keeping(self, keeps: bool) -> Iterator[None]:
        try:
            self.frozen.keeps = keeps
            yield
        finally:
            self.frozen.keeps = False

    def fixed(self) -> dict[str, Tensor]:
        """The network's arrays, whether or not they are filled yet."""
        return dict(self.frozen.network.state_dict(prefix=FIXED))

    def _take_fixed(self, arrays: dict[str, Tensor], prefix: str, *_: Any) -> None:
        start = prefix + FIXED
        names = [name for name in arrays if name.startswith(start)]
        if own := {name.removeprefix(start): arrays.pop(name) for name in names}:
            self.frozen.network.load_state_dict(own)
