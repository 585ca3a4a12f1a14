"""What `model.backbone=auto` comes to, and the defaults that go with a pretrained backbone."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml

from wardlight.config.settings import Settings

DEFAULT = "vit_small_patch14_dinov2.lvd142m"
SIZE = 224


def settled(settings: Settings, given: Collection[str], folder: Path) -> dict[str, Any]:
    """Overrides that name the backbone, and give its defaults for keys that were not `given`."""
    backbone = settings.model.get("backbone", "none")
    if backbone == "auto":
        backbone = DEFAULT if _has_large_images(settings) else "none"
    found = {"model.backbone": backbone} if "backbone" in settings.model else {}
    if backbone == "none" or settings.data.kind != "images":
        return found
    if (file := Path(backbone).expanduser()).is_file():
        found["model.backbone"] = str(file.absolute())
    tuned = yaml.safe_load((folder / f"{settings.model['name']}.yaml").read_text("utf-8"))
    found |= {key: value for key, value in tuned.items() if key not in given}
    return found | {"data.size": settings.data.size or SIZE}


def _has_large_images(settings: Settings) -> bool:
    """Real ones, with more pixels than a network from scratch would be given."""
    data = settings.data
    if data.kind != "images" or not (data.path or data.url):
        return False
    from datamodules.images.source import USUAL_SIZE, ImageSource
    from wardlight.run.sources import from_settings

    source = from_settings(ImageSource, data)
    return (data.size or source.first_side(data.path or source.fetched(data.url))) > USUAL_SIZE
