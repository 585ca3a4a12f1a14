import io
import pickle
import struct

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from datamodules.core.errors import InputError
from datamodules.images import formats, pixels
from datamodules.images.source import ImageSource
from tests.eeg_files import write_dicom

RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)
DEEP = RAMP.astype(np.uint16) * 16
COLOUR = np.dstack([RAMP, RAMP.T, 255 - RAMP])
SOURCE = ImageSource(positive="ill")


def shown(file):
    """[frame, row, column, colour]"""
    return np.array([pixels.square(each, 16) for each in formats.frames(file, 16)], int)


def item(**tags):
    data = Dataset()
    data.update(tags)
    return [data]


def save_pages(file, pages, **settings):
    first, *rest = map(Image.fromarray, pages)
    file.parent.mkdir(exist_ok=True)
    first.save(file, save_all=True, append_images=rest, **settings)


@pytest.mark.parametrize("brightest", [1023, 16383, 16384, 40000, 65535])
def test_brightness_does_not_jump_with_the_brightest_pixel(brightest, tmp_path):
    Image.fromarray((RAMP / 255 * brightest).astype(np.uint16)).save(tmp_path / "a.png")
    np.testing.assert_allclose(shown(tmp_path / "a.png")[0, ..., 0], RAMP, atol=1)


@pytest.mark.parametrize("white_is_zero", [False, True])
@pytest.mark.parametrize(("kind", "step"), [("u1", 1), ("<u2", 16), (">u2", 257), ("f4", 0.01)])
def test_tiffs_of_every_depth_look_alike(kind, step, white_is_zero, tmp_path):
    values = ((255 - RAMP if white_is_zero else RAMP) * float(step)).astype(kind)
    Image.fromarray(values).save(file := tmp_path / "a.tif")
    if white_is_zero:
        # The tag is set by hand, so that Pillow cannot invert the values as it writes them.
        order = ">" if kind[0] == ">" else "<"
        black, white = (struct.pack(f"{order}HHIH", 262, 3, 1, zero) for zero in (1, 0))
        file.write_bytes(file.read_bytes().replace(black, white))
    np.testing.assert_array_equal(shown(file)[0, ..., 0], RAMP)


def test_pixels_with_no_value_are_black_and_counted(tmp_path):
    values = RAMP.astype(np.float32)
    values[5, :3] = np.nan, -np.inf, np.inf
    Image.fromarray(values).save(file := tmp_path / "a.tif")
    expected = RAMP.copy()
    expected[5, :3] = 0, 0, 255
    like = ImageSource(16).simulated(4).layout
    cohort = SOURCE.read(file, labelled=False, like=like)
    np.testing.assert_array_equal(cohort.series.reshape(16, 16), expected)
    assert cohort.exclusions == {"pixels that are NaN or infinite": 3}
    Image.fromarray(values * np.nan).save(file)
    with pytest.raises(InputError, match=r"a\.tif has no pixel that is a number"):
        SOURCE.read(file, labelled=False, like=like)


@pytest.mark.parametrize("form", ["alpha", "palette"])
def test_what_is_transparent_is_black(form, tmp_path):
    if form == "alpha":
        Image.fromarray(np.dstack([RAMP, (RAMP != 200) * np.uint8(255)])).save(tmp_path / "a.png")
    else:
        Image.fromarray(RAMP).convert("P").save(tmp_path / "a.png", transparency=200)
    np.testing.assert_array_equal(shown(tmp_path / "a.png")[0, ..., 0], RAMP * (RAMP != 200))


@pytest.mark.parametrize("suffix", [".tif", ".png"])
@pytest.mark.parametrize("values", [RAMP, DEEP])
def test_a_turned_image_is_turned_back_once(values, suffix, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(values)).save(file := tmp_path / f"a{suffix}", exif=exif)
    np.testing.assert_array_equal(shown(file)[0, ..., 0], RAMP)


@pytest.mark.parametrize("suffix", [".tif", ".gif", ".png", ".dcm"])
def test_each_frame_is_a_case_with_its_own_mask(suffix, tmp_path):
    pages = np.stack([RAMP, RAMP.T, 255 - RAMP])
    if suffix == ".dcm":
        write_dicom(tmp_path / "ill/a.dcm", pages)
    else:
        save_pages(tmp_path / f"ill/a{suffix}", pages)
    save_pages(tmp_path / "ill/a_mask.tif", pages > 100)
    save_pages(tmp_path / "well/b.png", [RAMP // 2])
    cohort = SOURCE.read(tmp_path)
    assert cohort.ids.tolist() == [*(f"ill/a{suffix}#{n}" for n in (1, 2, 3)), "well/b.png"]
    assert (cohort.labels.tolist(), len(set(cohort.patients[:3]))) == ([1, 1, 1, 0], 1)
    np.testing.assert_array_equal(cohort.series.reshape(-1, 16, 16)[:3], pages)
    np.testing.assert_array_equal(cohort.marks.reshape(-1, 16, 16)[:3], pages > 100)
    save_pages(tmp_path / "ill/a_mask.tif", pages[:1] > 100)
    with pytest.raises(InputError, match="as many frames as its image: 3"):
        SOURCE.read(tmp_path)


def test_a_thumbnail_is_no_frame(tmp_path):
    page, thumbnail = Image.fromarray(RAMP), Image.fromarray(RAMP[:4, :4])
    page.save(tmp_path / "unmarked.tif", append_images=[thumbnail])
    with pytest.raises(InputError, match="pages of different sizes"):
        shown(tmp_path / "unmarked.tif")
    thumbnail.encoderinfo = {"tiffinfo": {254: 1}}
    page.save(tmp_path / "a.tif", append_images=[thumbnail])
    np.testing.assert_array_equal(shown(tmp_path / "a.tif")[..., 0], [RAMP])


HOUNSFIELD = {"RescaleSlope": 0.5, "RescaleIntercept": -1024}
SOFT_TISSUE = {"WindowCenter": [40, 500], "WindowWidth": [400, 2000]}
WINDOWED = 255 * ((DEEP * 0.5 - 1024 - 39.5) / 399 + 0.5).clip(0, 1)
"""The linear window of PS3.3 C.11.2.1.2."""
GROUPS = item(
    PixelValueTransformationSequence=item(**HOUNSFIELD), FrameVOILUTSequence=item(**SOFT_TISSUE)
)
SQUARES = item(LUTDescriptor=[256, 0, 16], LUTData=(np.arange(256, dtype="<u2") ** 2).tobytes())


@pytest.mark.parametrize(
    ("values", "settings", "expected"),
    [
        (RAMP // 2, {}, RAMP // 2),
        (DEEP, {"bits": 12}, RAMP),
        (DEEP, {"syntax": uid.RLELossless}, RAMP),
        (DEEP, {"WindowCenter": None, "WindowWidth": None, "RescaleSlope": None}, RAMP),
        (DEEP, {"WindowCenter": 0, "WindowWidth": 0}, RAMP),
        (DEEP.astype(np.int16) - 2000, {}, RAMP),
        (DEEP, {"RescaleSlope": -1, "RescaleIntercept": 0}, 255 - RAMP),
        (DEEP, {"colours": "MONOCHROME1"}, 255 - RAMP),
        (DEEP, {"colours": "MONOCHROME1", "PresentationLUTShape": "INVERSE"}, 255 - RAMP),
        (DEEP, HOUNSFIELD | SOFT_TISSUE, WINDOWED),
        (DEEP, HOUNSFIELD | SOFT_TISSUE | {"colours": "MONOCHROME1"}, 255 - WINDOWED),
        (DEEP, {"SharedFunctionalGroupsSequence": GROUPS}, WINDOWED),
        (DEEP, {"PerFrameFunctionalGroupsSequence": GROUPS}, WINDOWED),
        (RAMP, {"VOILUTSequence": SQUARES}, RAMP**2.0 / 257),
        (RAMP, {"ModalityLUTSequence": SQUARES}, RAMP**2.0 / 255),
        (np.where(RAMP == 9, 60000, DEEP), {"PixelPaddingValue": 60000}, RAMP * (RAMP != 9)),
    ],
)
def test_grey_dicom_is_shown_as_the_standard_says(values, settings, expected, tmp_path):
    file = write_dicom(tmp_path / "IM0001", values, **settings)
    np.testing.assert_allclose(shown(file)[0, ..., 0], expected, atol=0.51)


@pytest.mark.parametrize("form", ["rgb", "16 bits", "ybr", "palette", "jpeg 2000"])
def test_colour_dicom_keeps_its_colours(form, tmp_path):
    file = tmp_path / "a.dcm"
    if form == "ybr":
        write_dicom(file, np.asarray(Image.fromarray(COLOUR).convert("YCbCr")), "YBR_FULL")
    elif form == "palette":
        tables = {}
        for name, own in zip(("Red", "Green", "Blue"), COLOUR.reshape(-1, 3).T, strict=True):
            tables[f"{name}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
            tables[f"{name}PaletteColorLookupTableData"] = (own.astype("<u2") * 257).tobytes()
        write_dicom(file, RAMP, "PALETTE COLOR", **tables)
    else:
        write_dicom(file, COLOUR * np.uint16(257) if form == "16 bits" else COLOUR, "RGB")
    if form == "jpeg 2000":
        Image.fromarray(COLOUR).save(stream := io.BytesIO(), "JPEG2000", no_jp2=True)
        compressed(file, uid.JPEG2000Lossless, stream.getvalue())
    np.testing.assert_allclose(shown(file)[0], COLOUR, atol=3 * (form == "ybr"))


def compressed(file, syntax, content):
    data = pydicom.dcmread(file)
    data.file_meta.TransferSyntaxUID, data.PixelData = syntax, encapsulate([content])
    data.save_as(file)


def test_dicom_that_cannot_be_read_is_named(tmp_path):
    file = write_dicom(tmp_path / "a.dcm", DEEP)
    whole = file.read_bytes()
    for length in range(132, len(whole), 23):
        file.write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"a\.dcm is damaged"):
            assert formats.is_image(file)
            shown(file)
    file.write_bytes(whole)
    compressed(file, uid.JPEGLSLossless, b"none")
    with pytest.raises(InputError, match=r"compressed as 'JPEG-LS Lossless.*python-gdcm"):
        shown(file)


def test_the_patients_id_splits_and_no_other_tag_leaves_the_reader(tmp_path):
    secrets = {"PatientName": "Secret^Ann", "InstitutionName": "Secret", "PatientAge": "067Y"}
    for number, patient in enumerate(["A", "B", "A", "B", "", ""]):
        file = tmp_path / ("ill" if number % 3 else "well") / f"1.2.{number}"
        write_dicom(file, RAMP + number, PatientID=patient, StudyInstanceUID="9.87654", **secrets)
    cohort = SOURCE.read(tmp_path)
    patients = cohort.patients[np.argsort([name[-1] for name in cohort.ids])].tolist()
    assert patients == ["A", "B", "A", "B", patients[4], patients[4]]
    assert cohort.static.size == 0
    stored = pickle.dumps(vars(cohort)).replace(b"\0", b"")
    assert b"Secret" not in stored and b"9.87654" not in stored


def test_a_table_of_image_ids_does_not_part_a_patient(tmp_path):
    for number in range(4):
        write_dicom(tmp_path / f"{number}.dcm", RAMP + number, PatientID="AB"[number // 2])
    rows = "".join(f"case{n},{n}.dcm,{('ill', 'well')[n % 2]}\n" for n in range(4))
    (tmp_path / "labels.csv").write_text("id,image,label\n" + rows)
    assert np.unique(SOURCE.read(tmp_path).patients, return_inverse=True)[1].tolist() == [
        0,
        0,
        1,
        1,
    ]


def test_one_id_for_everyone_asks_for_the_patient(tmp_path):
    for number, name in enumerate(["ill/p1", "well/p2"]):
        write_dicom(tmp_path / f"{name}.dcm", RAMP + number, PatientID="Anonymous")
    with pytest.raises(InputError, match=r"same patient.*data\.id"):
        SOURCE.read(tmp_path)
    assert ImageSource(positive="ill", id=r"p\d").read(tmp_path).patients.tolist() == ["p1", "p2"]
