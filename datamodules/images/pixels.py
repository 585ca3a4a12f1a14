"""Images -> squares of values from 0 to 255."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from datamodules.core.errors import InputError

MOST_PIXELS = 80_000_000
"""A mammogram has up to 30 million."""
TINT = 2
"""An image whose colours differ by less than this, on average, is grey."""


class Header(NamedTuple):
    """What a file says of itself before its pixels are read."""

    frames: int = 1
    patient: str = ""


def check_size(file: Path, pixels: int) -> None:
    if pixels > MOST_PIXELS:
        raise InputError(f"{file} has over {MOST_PIXELS:,} pixels. Shrink it.")


def is_deep(image: Image.Image) -> bool:
    """Whether it has more than 8 bits of grey."""
    return image.mode.startswith(("I", "F"))


def eight_bits(values: np.ndarray) -> np.ndarray:
    """Deeper values span their own range, since few files say how many of their bits they use.

    An 8-bit image that was only widened to 16 bits gets its values back. NaN is black.
    """
    if values.dtype == np.uint8:
        return values
    if values.dtype.kind == "u" and values.itemsize == 2:
        for widened in (257, 256):
            if not (values % widened).any():
                return (values // widened).astype(np.uint8)
    values = values.astype(np.float32)
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0, 0)
    values = np.nan_to_num(values, nan=low, neginf=low, posinf=high)
    return ((values - low) * 255 / (high - low or 1)).round().astype(np.uint8)


def gaps(image: Image.Image) -> int:
    """How many pixels are NaN or infinite."""
    return int(np.count_nonzero(~np.isfinite(np.asarray(image)))) if image.mode == "F" else 0


def square(image: Image.Image, size: int) -> np.ndarray:
    """[size, size, 3]. What is transparent is black, whatever colour it hides."""
    if is_deep(image):
        image = Image.fromarray(eight_bits(np.asarray(image)))
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return np.asarray(image.convert("RGB").resize((size, size), Image.Resampling.BILINEAR))


def region(mask: Image.Image, size: int) -> np.ndarray:
    """[size, size] where a mask is not black, and not transparent."""
    if is_deep(mask) or (mask.mode == "P" and (mask.getpalette() or [0])[:3] != [255] * 3):
        # A palette's first entry is the background, in whatever colour a labelling tool shows it.
        values = np.nan_to_num(np.asarray(mask))
    else:
        colours = np.asarray(mask.convert("RGBA"))
        values = colours[..., :3].max(2) * (colours[..., 3] > 0)
    # JPEG leaves faint ripples around an edge.
    inside = Image.fromarray((values > values.max() / 8 * (values.max() > 200)).astype(np.float32))
    share = np.asarray(inside.resize((size, size), Image.Resampling.BOX))
    return (share > 0) & (share >= share.max() / 2)


def is_grey(squares: np.ndarray) -> bool:
    return all(np.ptp(each, axis=2).mean() < TINT for each in squares)
