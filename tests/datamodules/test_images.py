import shutil

import numpy as np
import pytest
from PIL import Image

from datamodules.core.errors import InputError
from datamodules.images import pixels
from datamodules.images.simulator import simulate
from datamodules.images.source import ImageSource
from datamodules.module import CohortDataModule
from tests.eeg_files import write_images

SOURCE = ImageSource(positive="lesion")


def test_folders_and_a_table_give_the_files_own_pixels_and_masks(tmp_path):
    table = write_images(tmp_path)
    (tmp_path / "clear/.DS_Store.png").write_text("no image")
    by_folder = SOURCE.read(tmp_path)
    typed = table.assign(image=table["image"].str.replace("/", "\\"), label=table["label"] + " ")
    typed = typed.assign(age=["90+", "067Y", ">89", *range(21)])
    typed.rename(columns=str.title).to_csv(tmp_path / "labels.csv", sep=";", index=False)
    images, masks = simulate(24, 16)
    order = [int(name[:-4].rpartition("_")[2]) for name in by_folder.ids]
    for cohort in (by_folder, SOURCE.read(tmp_path)):
        np.testing.assert_array_equal(cohort.series.reshape(images.shape), images[order])
        np.testing.assert_array_equal(cohort.marks.reshape(masks.shape), masks[order])
        np.testing.assert_array_equal(cohort.labels, masks[order].any((1, 2)))
        assert "the split is by image" in cohort.notes[0]
    assert cohort.static[:4, 0].tolist() == [90, 67, 89, 0]


@pytest.mark.parametrize("brightest", [40, 150])
def test_a_copy_in_16_bits_keeps_its_brightness(brightest, tmp_path):
    values = np.linspace(20, brightest, 256).reshape(16, 16).astype(np.uint8)
    Image.fromarray(values.astype(np.uint16) * 257).save(tmp_path / "a.png")
    assert (pixels.square(pixels.open_image(tmp_path / "a.png", 16), 16)[..., 0] == values).all()


@pytest.mark.parametrize("form", ["rgb", "alpha", "palette", "16 bits", "turned"])
def test_every_form_of_an_image_gives_the_same_pixels(form, tmp_path):
    values = np.linspace(0, 255, 256).reshape(16, 16).astype(np.uint8)
    image, exif = Image.fromarray(values), Image.Exif()
    if form == "turned":
        image, exif[0x0112] = image.transpose(Image.Transpose.ROTATE_90), 6
    if form == "16 bits":
        image = Image.fromarray(values.astype(np.uint16) * 16)
    image = image.convert({"rgb": "RGB", "alpha": "RGBA", "palette": "P"}.get(form, image.mode))
    image.save(tmp_path / "a.png", exif=exif)
    found = pixels.square(pixels.open_image(tmp_path / "a.png", 16), 16)
    np.testing.assert_array_equal(found, values[..., None].repeat(3, 2))


def test_patients_and_copies_stay_on_one_side(tmp_path):
    write_images(tmp_path)
    assert len(set(ImageSource(positive="lesion", id=r"p\d+").read(tmp_path).patients)) == 12
    shutil.copy(next(tmp_path.glob("clear/*")), tmp_path / "clear/copy.png")
    cohort = SOURCE.read(tmp_path)
    assert (len(cohort), len(set(cohort.patients))) == (25, 24)


def test_a_split_in_folders_with_masks_apart_a_stray_image_and_a_copy(tmp_path):
    images, masks = simulate(12, 16)
    for number, (image, mask) in enumerate(zip(images, masks, strict=True)):
        folder = (
            tmp_path / ("train" if number < 8 else "test") / ("lesion" if mask.any() else "clear")
        )
        indexed = Image.fromarray(mask.astype(np.uint8), "P")
        indexed.putpalette([68, 1, 84, 253, 231, 36])
        for name, picture in {"images": Image.fromarray(image), "masks": indexed}.items():
            (folder / name).mkdir(parents=True, exist_ok=True)
            picture.save(folder / name / f"{number:02d}.png")
    for name in ("overview.png", "train/clear/images/copy.png"):
        Image.fromarray(images[11]).save(tmp_path / name)
    cohort = SOURCE.read(tmp_path)
    order = [int(name[-6:-4]) for name in cohort.ids]
    assert (sorted(order), list(cohort.exclusions.values())) == (list(range(12)), [1, 1])
    np.testing.assert_array_equal(cohort.series.reshape(images.shape), images[order])
    np.testing.assert_array_equal(cohort.marks.reshape(masks.shape), masks[order])


def test_medmnist_keeps_its_split_and_its_named_event(tmp_path):
    images, masks = simulate(40, 28)
    parts = {"train": slice(24), "val": slice(24, 30), "test": slice(30, 40)}
    labels = (~masks.any((1, 2))).astype(np.uint8)[:, None]
    arrays = {
        f"{p}_{k}": v[at]
        for p, at in parts.items()
        for k, v in (("images", images), ("labels", labels))
    }
    np.savez_compressed(tmp_path / "set.npz", **arrays)
    cohort = ImageSource(positive="bad", classes=("bad", "good")).read(tmp_path / "set.npz")
    np.testing.assert_array_equal(cohort.labels, masks.any((1, 2)))
    assert CohortDataModule(cohort).cases["test"].tolist() == list(range(30, 40))


def test_bad_images_are_named(tmp_path, monkeypatch):
    table = write_images(tmp_path)
    table.assign(image=table["image"].shift(fill_value="gone.png")).to_csv(tmp_path / "t.csv")
    with pytest.raises(InputError, match=r"row 2, column 'image': 'gone.png' is no file"):
        SOURCE.read(tmp_path / "t.csv")
    (tmp_path / "t.csv").unlink()
    (tmp_path / "lesion/z.png").write_bytes((tmp_path / table["image"].iloc[0]).read_bytes()[:90])
    with pytest.raises(InputError, match=r"z.png is missing, damaged"):
        SOURCE.read(tmp_path)
    Image.new("1", (10_000, 9_000)).save(tmp_path / "lesion/z.png")
    with pytest.raises(InputError, match="has over 80,000,000 pixels"):
        SOURCE.read(tmp_path)
