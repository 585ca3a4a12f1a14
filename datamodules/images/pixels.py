"""Image files and arrays -> squares of values from 0 to 255."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from datamodules.core.errors import InputError

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".gif")
MOST_PIXELS = 80_000_000
"""A mammogram has up to 30 million."""
TINT = 2
"""An image whose colours differ by less than this, on average, is grey."""


def open_image(file: Path, size: int) -> Image.Image:
    """Upright, and for a JPEG decoded at no more than it takes to reach `size`."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(file) as image:
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            image.draft(None, (4 * size, 4 * size))
            return ImageOps.exif_transpose(image)
    except Image.DecompressionBombError as error:
        raise InputError(f"{file} has over {MOST_PIXELS:,} pixels. Shrink it.") from error
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"{file} is missing, damaged or no PNG, JPEG or TIFF image.") from error


def square(image: Image.Image, size: int) -> np.ndarray:
    """[size, size, 3]. A deeper image than 8 bits spans its own range, unless it uses all 16."""
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image, dtype=np.float32)
        low, span = float(values.min()), float(np.ptp(values)) or 1
        if image.mode.startswith("I;16") and (values.max() >= 1 << 14 or not (values % 257).any()):
            low, span = 0, (1 << 16) - 1
        image = Image.fromarray(((values - low) * 255 / span).round())
    return np.asarray(image.convert("RGB").resize((size, size), Image.Resampling.BILINEAR))


def region(mask: Image.Image, size: int) -> np.ndarray:
    """[size, size] where a mask is not black, and not transparent."""
    if mask.mode.startswith(("I", "F")) or (
        mask.mode == "P" and (mask.getpalette() or [0])[:3] != [255] * 3
    ):
        # A palette's first entry is the background, in whatever colour a labelling tool shows it.
        values = np.asarray(mask)
    else:
        colours = np.asarray(mask.convert("RGBA"))
        values = colours[..., :3].max(2) * (colours[..., 3] > 0)
    # JPEG leaves faint ripples around an edge.
    inside = Image.fromarray((values > values.max() / 8 * (values.max() > 200)).astype(np.float32))
    share = np.asarray(inside.resize((size, size), Image.Resampling.BOX))
    return (share > 0) & (share >= share.max() / 2)


def is_grey(squares: np.ndarray) -> bool:
    return all(np.ptp(each, axis=2).mean() < TINT for each in squares)
