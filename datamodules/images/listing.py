"""The ways in which a set of images is laid out, each read into one table of them."""

import re
import zipfile
import zlib
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from datamodules.core.errors import InputError
from datamodules.core.names import fold_name
from datamodules.core.splits import PARTS
from datamodules.images import formats
from datamodules.images.pixels import Header
from datamodules.io.files import named
from datamodules.io.folders import Folder
from datamodules.io.tables import Table
from datamodules.io.unpacking import check_packed

MERE_FOLDERS = ("image", "images", "mask", "masks")
MASK = re.compile(r"[_\s-]mask([_\s-]?\d+)?$", re.IGNORECASE)


@dataclass
class Listing:
    table: Table
    """A row for each image: `image`, which is its id, and perhaps `label` and `split`."""
    files: Sequence[Path]
    masks: Sequence[Sequence[Path]] = ()
    arrays: Sequence[np.ndarray] = ()
    """The images, if they are all in one file. Otherwise each row has its own in `files`."""
    left_out: dict[str, int] = field(default_factory=dict)

    def header(self, row: int) -> Header:
        return Header() if self.arrays else formats.header(self.files[row])

    def frames(self, row: int, size: int) -> Generator[Image.Image]:
        if self.arrays:
            yield Image.fromarray(self.arrays[row])
        else:
            yield from formats.frames(self.files[row], size)


def from_folder(path: Path) -> Listing:
    """`[train/]CLASS/image.png`, with any mask as `image_mask.png` or in a folder `masks`."""
    root, files = path if path.is_dir() else path.parent, list[Path]()
    masks: dict[tuple[str, ...], list[Path]] = {}

    def key(file: Path) -> tuple[str, ...]:
        """The same for an image and its masks: the folders that say something, and the name."""
        folders = file.relative_to(root).parts[:-1]
        # Scanners name files by dotted numbers, of which the last is no suffix.
        name = file.name if file.suffix[1:].isdigit() else file.stem
        return *(f for f in folders if fold_name(f) not in MERE_FOLDERS), MASK.sub("", name)

    folder = Folder.at(path)
    images = list(filter(formats.is_image, folder.files))
    for file in images:
        in_masks = {"mask", "masks"} & set(map(fold_name, file.relative_to(root).parts))
        (masks.setdefault(key(file), []) if in_masks or MASK.search(file.stem) else files).append(
            file
        )
    if not files:
        raise InputError(f"{path} holds no PNG, JPEG, TIFF or DICOM image. Check the path.")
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
    left_out = folder.left_out(images, "files that are no image")
    if unmatched := masks.keys() - set(map(key, files)):
        left_out["masks with no image"] = sum(len(masks[name]) for name in unmatched)
    table = named(Table(str(path), frame, place="image"), numbered=False)
    return Listing(table, files, [masks.get(key(file), []) for file in files], left_out=left_out)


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
    return Listing(table, files, masks)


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
    return Listing(table, [file], arrays=flat)
