"""The ways in which a set of images is laid out, each read into one table of them."""

import re
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from datamodules.core.errors import InputError
from datamodules.core.names import fold_name
from datamodules.core.source import files_under
from datamodules.core.splits import PARTS
from datamodules.images.pixels import SUFFIXES, open_image
from datamodules.io.files import named
from datamodules.io.tables import Table
from datamodules.io.unpacking import check_packed

MERE_FOLDERS = ("image", "images", "mask", "masks")
MASK = re.compile(r"[_\s-]mask([_\s-]?\d+)?$", re.IGNORECASE)


@dataclass
class Listing:
    table: Table
    """A row for each image: `image`, which is its id, and perhaps `label` and `split`."""
    open: Callable[[int, int], Image.Image]
    """(row, the size that is needed) -> the image"""
    files: Sequence[Path]
    masks: Sequence[Sequence[Path]] = ()


def from_folder(path: Path) -> Listing:
    """`[train/]CLASS/image.png`, with any mask as `image_mask.png` or in a folder `masks`."""
    root, files = path if path.is_dir() else path.parent, list[Path]()
    masks: dict[tuple[str, ...], list[Path]] = {}

    def key(file: Path) -> tuple[str, ...]:
        """The same for an image and its masks: the folders that say something, and the name."""
        folders = file.relative_to(root).parts[:-1]
        return *(f for f in folders if fold_name(f) not in MERE_FOLDERS), MASK.sub("", file.stem)

    for file in files_under(path, SUFFIXES):
        in_masks = {"mask", "masks"} & set(map(fold_name, file.relative_to(root).parts))
        (masks.setdefault(key(file), []) if in_masks or MASK.search(file.stem) else files).append(
            file
        )
    if not files:
        raise InputError(f"{path} holds no PNG, JPEG or TIFF image. Check the path.")
    places = [file.relative_to(root) for file in files]
    frame = pd.DataFrame({"image": [place.as_posix() for place in places]})
    folders = [key(file)[:-1] for file in files]
    if any(own and fold_name(own[0]) in PARTS for own in folders):
        parts = [own[0] if own else "train" for own in folders]
        for other in (part for part in parts if fold_name(part) not in PARTS):
            raise InputError(f"{path} has '{other}' beside its train or test folder. Move it away.")
        frame["split"], folders = parts, [own[1:] for own in folders]
    if any(folders):
        frame["label"] = [own[0] if own else "" for own in folders]
    return Listing(
        named(Table(str(path), frame, place="image"), numbered=False),
        lambda row, size: open_image(files[row], size),
        files,
        [masks.get(key(file), []) for file in files],
    )


def from_table(table: Table, root: Path) -> Listing:
    """Paths count from the table's own folder."""

    def paths(column: str) -> list[Path | None]:
        texts = table.require(column).fillna("").astype(str).str.strip().str.replace("\\", "/")
        given = table.categories(column).notna()
        found = [root / text if filled else None for text, filled in zip(texts, given, strict=True)]
        absent = np.array([not file.is_file() if file else column == "image" for file in found])
        if absent.any():
            raise table.error(column, absent, f"is no file, counting from {root}. Correct it.")
        return found

    files = [file for file in paths("image") if file]
    if (twice := pd.Series(files).duplicated().to_numpy()).any():
        raise table.error("image", twice, "is listed twice. Delete one of the rows.")
    masks = [[file] if file else [] for file in paths("mask")] if "mask" in table else []
    return Listing(table, lambda row, size: open_image(files[row], size), files, masks)


def from_medmnist(file: Path, classes: Sequence[str]) -> Listing:
    """`classes` names the labels 0, 1, ..."""
    try:
        check_packed(file)
        with np.load(file) as arrays:
            parts = [part for part in ("train", "val", "test") if f"{part}_images" in arrays]
            images = [arrays[f"{part}_images"] for part in parts]
            labels = np.concatenate([arrays[f"{part}_labels"] for part in parts])
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{file} is damaged, or lacks train_images and train_labels.") from error
    flat = [image.squeeze() for own in images for image in own]
    if labels.size != len(flat) or flat[0].shape[2:] not in ((), (3,)):
        raise InputError(f"{file} has volumes or several labels. Give 2D images with one each.")
    if flat[0].ndim == 3 and flat[0].dtype != np.uint8:
        raise InputError(f"{file} must hold its colour images as uint8. Convert them.")
    if classes and labels.max() >= len(classes):
        raise InputError(f"data.classes must name the labels 0 to {labels.max()} of {file}.")
    rows = [(f"{p}/{i}", p) for p, own in zip(parts, images, strict=True) for i in range(len(own))]
    frame = pd.DataFrame(rows, columns=["image", "split"])
    frame["label"] = np.array(classes)[labels.ravel()] if classes else labels.ravel()
    table = named(Table(str(file), frame, place="image"), numbered=False)
    return Listing(table, lambda row, _: Image.fromarray(flat[row]), [file])
