"""DICOM files as a viewer shows them. Only pixels and the patient's id leave this module."""

import hashlib
import struct
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from datamodules.core.errors import InputError
from datamodules.images.pixels import Header, check_size, eight_bits
from datamodules.io.folders import first_bytes

if TYPE_CHECKING:
    from pydicom import Dataset

SUFFIXES = (".dcm", ".dicom", ".ima")
NO_SCANS = ("SEG", "RTDOSE")
"""Modalities whose pixels were drawn or planned from a scan, and may give its diagnosis away."""
DAMAGE = (OSError, EOFError, ValueError, TypeError, AttributeError, LookupError, RuntimeError)
"""What pydicom raises, by where a file breaks off."""


def is_dicom(file: Path) -> bool:
    """By content, since scanners write files with no suffix, and old ones with no preamble."""
    start = first_bytes(file, 132)
    bare = start[:4] in (b"\x08\0\0\0", b"\x08\0\x05\0", b"\x08\0\x08\0", b"\x08\0\x16\0")
    return start[128:] == b"DICM" or bare


def is_scan(file: Path) -> bool:
    """As opposed to an index, a report, a plan or a segmentation."""
    with _opened(file, pixels=False) as data:
        if not any(key in data for key in ("Rows", "Modality", "DirectoryRecordSequence")):
            raise EOFError  # It breaks off before it says what it is.
        kind = data.get("SOPClassUID")
        has_pixels = "Rows" in data or bool(kind and "Image Storage" in kind.name)
        return has_pixels and data.get("Modality") not in NO_SCANS


def header(file: Path) -> Header:
    with _opened(file, pixels=False) as data:
        check_size(file, data.Rows * data.Columns)
        patient = str(data.get("PatientID") or "").strip()
        if not patient and (study := data.get("StudyInstanceUID")):
            # Where the id was blanked, the images of one examination still belong together.
            patient = hashlib.sha256(study.encode()).hexdigest()[:16]
        return Header(_frame_count(data), patient)


def frames(file: Path) -> Iterator[Image.Image]:
    from pydicom.pixels import pixel_array

    with _opened(file, pixels=True) as data:
        check_size(file, data.Rows * data.Columns)
        syntax = data.file_meta.TransferSyntaxUID
        try:
            for number in range(_frame_count(data)):
                values = pixel_array(data, index=number)
                is_grey = data.PhotometricInterpretation.startswith("MONOCHROME")
                shown = _grey(values, data, number) if is_grey else _colour(values, data)
                yield Image.fromarray(shown)
        except RuntimeError as error:
            raise InputError(
                f"{file} is compressed as '{syntax.name}', and no installed decoder can read it. "
                "Run 'pip install python-gdcm', or decompress it with 'gdcmconv --raw'."
            ) from error


@contextmanager
def _opened(file: Path, *, pixels: bool) -> Iterator[Dataset]:
    """pydicom's warnings and errors may quote tags, so none is passed on."""
    from pydicom import dcmread, errors, uid

    own = errors.InvalidDicomError, errors.BytesLengthException, struct.error, zlib.error
    try:
        with warnings.catch_warnings(action="ignore"):
            data = dcmread(file, stop_before_pixels=not pixels, force=True)
            if not data.file_meta.get("TransferSyntaxUID"):
                implicit, little = data.original_encoding
                explicit = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
                data.file_meta.TransferSyntaxUID = (
                    uid.ImplicitVRLittleEndian if implicit else explicit
                )
            yield data
    except (*DAMAGE, *own):
        raise InputError(f"{file} is damaged, cut off or no DICOM image. Copy it again.") from None


def _frame_count(data: Dataset) -> int:
    return max(1, int(data.get("NumberOfFrames") or 1))


def _colour(values: np.ndarray, data: Dataset) -> np.ndarray:
    """pydicom has already turned YBR into RGB."""
    from pydicom.pixels import apply_color_lut

    bits = data.BitsStored
    if data.PhotometricInterpretation == "PALETTE COLOR":
        values = apply_color_lut(values, data)[..., :3]
        bits = 16 if values.max() > 255 else 8
    return (values * (255 / (2**bits - 1))).round().astype(np.uint8)


def _grey(stored: np.ndarray, data: Dataset, frame: int) -> np.ndarray:
    """The standard's order (PS3.3 C.11): rescale, window, and invert where white is zero."""
    from pydicom.pixels import apply_modality_lut

    rescale = _of_frame(data, frame, "PixelValueTransformationSequence")
    values = stored
    slope, intercept = rescale.get("RescaleSlope"), rescale.get("RescaleIntercept")
    if rescale.get("ModalityLUTSequence"):
        values = apply_modality_lut(stored.astype(np.int64), rescale)
    elif slope not in (None, 1) or intercept:
        values = stored * float(slope or 1) + float(intercept or 0)
    shown = _windowed(values, _of_frame(data, frame, "FrameVOILUTSequence"), data)
    inverse = (
        data.PhotometricInterpretation == "MONOCHROME1"
        or data.get("PresentationLUTShape") == "INVERSE"
    )
    if shown is None:
        padding = stored == data.get("PixelPaddingValue")
        if padding.any() and not padding.all():
            black = values[~padding].max() if inverse else values[~padding].min()
            values = np.where(padding, black, values)
        shown = eight_bits(values)
    return 255 - shown if inverse else shown


def _of_frame(data: Dataset, frame: int, macro: str) -> Dataset:
    """An enhanced file has its settings in a group for each frame, or in one that they share."""
    own = data.get("PerFrameFunctionalGroupsSequence") or ()
    groups = [*own[frame : frame + 1], *(data.get("SharedFunctionalGroupsSequence") or ())]
    return next((group.get(macro)[0] for group in groups if group.get(macro)), data)


def _windowed(values: np.ndarray, settings: Dataset, data: Dataset) -> np.ndarray | None:
    """Through the file's first lookup table or window, if it has one."""
    from pydicom import Dataset
    from pydicom.pixels import apply_voi, apply_windowing

    # pydicom maps a window onto the range of stored values, which here is 0 to 255.
    screen = Dataset()
    screen.file_meta = data.file_meta
    screen.PhotometricInterpretation = "MONOCHROME2"
    screen.BitsStored, screen.PixelRepresentation = 8, 0
    if tables := settings.get("VOILUTSequence"):
        screen.VOILUTSequence = tables
        entries, first, bits = tables[0].LUTDescriptor
        inside = values.astype(float).round().clip(first, first + (entries or 1 << 16) - 1)
        looked_up = apply_voi(inside.astype(np.int64), screen)
        return (looked_up * (255 / (2**bits - 1))).round().clip(0, 255).astype(np.uint8)
    centre, width = (np.ravel(settings.get(key))[0] for key in ("WindowCenter", "WindowWidth"))
    if centre is None or width is None or width <= 0:
        return None
    screen.WindowCenter, screen.WindowWidth = float(centre), float(width)
    function = settings.get("VOILUTFunction") or "LINEAR"
    screen.VOILUTFunction = "LINEAR_EXACT" if function == "LINEAR" and width <= 1 else function
    return np.nan_to_num(apply_windowing(values, screen)).round().astype(np.uint8)
