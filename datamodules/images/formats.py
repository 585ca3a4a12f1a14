"""Image files -> upright frames. A file's content says what format it has."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import TiffImageFile

from datamodules.core.errors import InputError
from datamodules.images import dicom
from datamodules.images.pixels import MOST_PIXELS, Header, check_size, is_deep

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".gif", *dicom.SUFFIXES)
"""A file that is named so must be an image. One with another name may be."""
FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "PPM", "JPEG2000", "WEBP", "AVIF")
NO_PAGE = 0b101
"""The bits of a TIFF page's type that mark a thumbnail or a transparency mask."""
WHITE_IS_ZERO, UNSIGNED = 0, 1


def is_image(file: Path) -> bool:
    if dicom.is_dicom(file):
        return dicom.is_scan(file)
    if file.suffix.lower() in SUFFIXES:
        return True
    if not file.is_file():
        return False
    try:
        with _opened(file):
            return True
    except InputError as error:
        # A text file may begin as a BMP or PPM file does.
        if isinstance(error.__cause__, (OSError, ValueError)):
            return False
        raise


def header(file: Path) -> Header:
    if dicom.is_dicom(file):
        return dicom.header(file)
    with _opened(file) as image:
        return Header(len(_pages(image, file)))


def frames(file: Path, size: int) -> Iterator[Image.Image]:
    """A JPEG is decoded at no more than it takes to reach `size`."""
    if dicom.is_dicom(file):
        yield from dicom.frames(file)
        return
    with _opened(file) as image:
        image.draft(None, (4 * size, 4 * size))
        for page in _pages(image, file):
            image.seek(page)
            upright = ImageOps.exif_transpose(image)
            if isinstance(image, TiffImageFile) and is_deep(image):
                upright = _as_tagged(np.asarray(upright), image)
            yield upright


@contextmanager
def _opened(file: Path) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(file, formats=FORMATS) as image:
            check_size(file, image.width * image.height)
            yield image
    except Image.DecompressionBombError as error:
        raise InputError(f"{file} has over {MOST_PIXELS:,} pixels. Shrink it.") from error
    except (OSError, ValueError, SyntaxError, EOFError, TypeError) as error:
        raise InputError(
            f"{file} is missing, damaged or in a format that is not read. Save it as PNG."
        ) from error


def _pages(image: Image.Image, file: Path) -> list[int]:
    """The further pictures in a camera's JPEG are previews, as are some pages of a TIFF."""
    count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
    if count == 1 or not isinstance(image, TiffImageFile):
        return list(range(count))
    sizes = {}
    for page in range(count):
        image.seek(page)
        if not image.tag_v2.get(Tag.NewSubfileType, 0) & NO_PAGE:
            sizes[page] = image.size
    if len(set(sizes.values())) != 1:
        raise InputError(f"{file} has pages of different sizes. Save the one you mean as a file.")
    return list(sizes)


def _as_tagged(values: np.ndarray, tiff: TiffImageFile) -> Image.Image:
    """Above 8 bits, Pillow ignores that white is zero, and reads 32 bits as signed."""
    if values.dtype == np.int32 and tiff.tag_v2.get(Tag.SampleFormat, (UNSIGNED,))[0] == UNSIGNED:
        values = values.view(np.uint32).astype(np.float32)
    if tiff.tag_v2.get(Tag.PhotometricInterpretation) == WHITE_IS_ZERO:
        is_float = values.dtype.kind == "f"
        values = values[np.isfinite(values)].max(initial=0) - values if is_float else ~values
    return Image.fromarray(values)
