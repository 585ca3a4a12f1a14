"""`model.backbone` -> a timm network that gives feature maps, with or without its weights."""

import json
import logging
import pickle
from dataclasses import dataclass, field
from math import ceil
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from datamodules.core.errors import InputError, suggest

WEIGHT_FILES = (".safetensors", ".pth", ".pt", ".bin")
DEPTH = 2 / 3
"""The share of a network that is used. Its last layers are about the objects in photographs."""
FEWEST_CELLS = 4
"""Along a side of the feature map. A smaller image is enlarged."""
UNFIT = (OSError, EOFError, RuntimeError, ValueError, pickle.UnpicklingError, SafetensorError)


class Features(nn.Module):
    """Pixels from 0 to 255 -> the feature maps at `DEPTH`. Later layers are dropped."""

    mean: Tensor
    std: Tensor
    is_filled: Tensor
    """Whether its weights are the trained ones."""

    def __init__(self, model: Any, scaling: dict[str, Any]) -> None:
        super().__init__()
        self.model, self.layer = model, ceil(DEPTH * len(model.feature_info)) - 1
        about = model.feature_info[self.layer]
        self.width, self.stride = int(about["num_chs"]), int(about["reduction"])
        model.prune_intermediate_layers([self.layer])
        for key in ("mean", "std"):
            self.register_buffer(key, 255 * torch.tensor(scaling[key]).view(-1, 1, 1))
        self.register_buffer("is_filled", torch.tensor(False))

    def forward(self, pixels: Tensor) -> Tensor:
        return self.model.forward_intermediates(
            (pixels - self.mean) / self.std,
            indices=[self.layer],
            norm=True,
            intermediates_only=True,
        )[0]


@dataclass(frozen=True)
class TimmNetwork:
    name: str
    """In timm's registry, which knows the architecture without a download."""
    file: Path | None = None
    scaling: dict[str, Any] = field(default_factory=dict)
    """The `mean` and `std` of the colours, where a file has its own."""

    @classmethod
    def named(cls, backbone: str) -> Self:
        import timm

        if backbone.endswith(WEIGHT_FILES):
            return cls._in_file(Path(backbone).expanduser())
        name = backbone.removeprefix("hf-hub:").removeprefix("timm/")
        if not timm.is_model_pretrained(name):
            raise InputError(
                f"model.backbone={backbone} is no pretrained model of timm, and no file that ends "
                f"in {', '.join(WEIGHT_FILES)}. {suggest(name, timm.list_pretrained())}"
            )
        return cls(name)

    @classmethod
    def _in_file(cls, file: Path) -> Self:
        import timm

        if not file.is_file():
            raise InputError(f"There is no file {file}. Correct model.backbone.")
        if timm.is_model_pretrained(file.stem):
            return cls(file.stem, file)
        try:
            config = json.loads(file.with_name("config.json").read_bytes())
            own = config.get("pretrained_cfg", config)
            scaling = {key: own[key] for key in ("mean", "std") if key in own}
            if timm.is_model_pretrained(config["architecture"]):
                return cls(config["architecture"], file, scaling)
        except OSError, ValueError, KeyError:
            pass
        raise InputError(
            f"model.backbone cannot tell which network {file} holds. Name it after its timm model, "
            f"as in resnet18.a1_in1k{file.suffix}, or put timm's config.json beside it."
        )

    def empty(self, size: int) -> tuple[Features, int]:
        """With random weights, and the nearest side to `size` that is a whole number of cells."""
        try:
            network = self._built(size)
            side = max(round(size / network.stride), FEWEST_CELLS) * network.stride
            return network if side == size else self._built(side), side
        except (AssertionError, AttributeError, TypeError) as error:
            raise InputError(
                f"model.backbone={self.name} gives no feature map for images of {size} pixels. "
                "Choose another backbone, or another data.size."
            ) from error

    def trained(self, side: int) -> nn.Module:
        return self._downloaded(side) if self.file is None else self._read(self.file, side)

    def _downloaded(self, side: int) -> nn.Module:
        from huggingface_hub.errors import HTTPError

        # It would tell of each attempt.
        log = logging.getLogger("huggingface_hub")
        level = log.level
        try:
            log.setLevel(logging.ERROR)
            return self._built(side, pretrained=True)
        except (HTTPError, *UNFIT) as error:
            raise InputError(
                f"Could not download timm/{self.name} from Hugging Face ({type(error).__name__}). "
                "Set model.backbone to a file of its weights, or to none to train from scratch."
            ) from error
        finally:
            log.setLevel(level)

    def _read(self, file: Path, side: int) -> nn.Module:
        from timm.models import get_pretrained_cfg, load_state_dict

        head = getattr(get_pretrained_cfg(self.name), "classifier", None) or ()
        heads = tuple(f"{name}." for name in ([head] if isinstance(head, str) else head))
        try:
            arrays = load_state_dict(str(file), weights_only=True)
            # If timm dropped the head itself, it would let any other missing layer pass too.
            body = {name: array for name, array in arrays.items() if not name.startswith(heads)}
            if not body:
                raise ValueError
            return self._built(side, pretrained=True, state_dict=body, num_classes=0)
        except (AttributeError, *UNFIT) as error:
            raise InputError(
                f"{file} is damaged, or does not hold the weights of {self.name}. "
                "Correct model.backbone."
            ) from error

    def _built(self, side: int, pretrained: bool = False, **source: Any) -> Features:
        import timm
        from timm.models import get_pretrained_cfg

        is_fixed = getattr(get_pretrained_cfg(self.name), "fixed_input_size", False)
        sized: dict[str, Any] = {"img_size": side} if is_fixed else {}
        with torch.random.fork_rng(devices=[]):
            whole: Any = timm.create_model(
                self.name, pretrained, pretrained_cfg_overlay=source, num_classes=0, **sized
            )
        return Features(whole, whole.pretrained_cfg | self.scaling).eval().requires_grad_(False)
