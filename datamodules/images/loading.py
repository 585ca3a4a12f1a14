"""Listed images -> arrays on disk, with a case for each frame."""

from collections.abc import Generator
from contextlib import closing

import numpy as np
from PIL import Image

from datamodules.core.errors import InputError
from datamodules.images import formats, listing, pixels
from datamodules.io.cache import scratch_array


def frame_ids(names: np.ndarray, headers: dict[int, pixels.Header]) -> np.ndarray:
    ids = [
        f"{names[row]}#{frame + 1}" if header.frames > 1 else names[row]
        for row, header in headers.items()
        for frame in range(header.frames)
    ]
    return np.array(ids, str)


def _frames(
    found: listing.Listing, headers: dict[int, pixels.Header], size: int
) -> Generator[tuple[Image.Image, list[np.ndarray]]]:
    """Each case's image, and the regions of its masks."""
    for row, header in headers.items():
        masks = found.masks[row] if found.masks else ()
        for mask in (mask for mask in masks if formats.header(mask).frames != header.frames):
            raise InputError(f"{mask} must have as many frames as its image: {header.frames}.")
        drawn = [[pixels.region(f, size) for f in formats.frames(mask, size)] for mask in masks]
        with closing(found.frames(row, size)) as frames:
            for frame, image in enumerate(frames):
                if pixels.gaps(image) == image.width * image.height:
                    name = found.table.ids("image")[row]
                    raise InputError(f"{name} has no pixel that is a number. Remove it.")
                yield image, [regions[frame] for regions in drawn]


def load(
    found: listing.Listing, headers: dict[int, pixels.Header], size: int, colour: bool | None
) -> tuple[np.ndarray, np.ndarray, int]:
    """[case, size, size, colour], [case, size, size] the marks, and the pixels with no value."""
    cases, gaps = sum(header.frames for header in headers.values()), 0
    squares = scratch_array((cases, size, size, 3), np.uint8)
    marks = scratch_array((cases, size, size), np.bool_)
    with closing(_frames(found, headers, size)) as frames:
        for case, (image, regions) in enumerate(frames):
            squares[case] = pixels.square(image, size)
            gaps += pixels.gaps(image)
            for region in regions:
                marks[case] |= region
    if colour or (colour is None and not pixels.is_grey(squares)):
        return squares, marks, gaps
    for each in squares:
        each[..., 0] = each.mean(2).round()
    return squares[..., :1], marks, gaps
