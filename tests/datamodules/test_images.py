import shutil
import threading
from functools import partial
from hashlib import md5
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image

from datamodules.core.errors import InputError
from datamodules.images import formats, pixels
from datamodules.images.simulator import simulate
from datamodules.images.source import ImageSource
from datamodules.io import cache
from datamodules.module import CohortDataModule
from tests.eeg_files import write_dicom, write_images
from tests.helpers import ROOT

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
    assert (pixels.square(*formats.frames(tmp_path / "a.png", 16), 16)[..., 0] == values).all()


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
    found = pixels.square(*formats.frames(tmp_path / "a.png", 16), 16)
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


@pytest.mark.parametrize("seed", range(5))
def test_files_in_equal_files_used_plus_files_counted(seed, tmp_path):
    rng, root = np.random.default_rng(seed), tmp_path / "data"
    table = write_images(root, 8)
    (root / "clear").rename(tmp_path / "apart")
    (root / "clear").symlink_to(tmp_path / "apart")
    images, masks, others = 8, table["mask"].count(), 0
    kinds = [".dcm", "", ".17", ".jfif", "frames", "index", "_mask.png", ".nii.gz", ".txt", "dot"]
    for number, kind in enumerate(rng.choice(kinds, 12)):
        file = root / rng.choice(["clear", "lesion"]) / f"new{number}{kind}"
        values = rng.integers(256, size=(2, 16, 16), dtype=np.uint8)
        if kind in (".dcm", "", ".17", "frames"):
            write_dicom(file, values if kind == "frames" else values[0], PatientID=str(number))
        elif kind == "index":
            write_dicom(file, values[0], Modality="SEG")
        elif kind in (".jfif", "_mask.png"):
            Image.fromarray(values[0]).save(file)
        else:
            file.with_name("." * (kind == "dot") + file.name).write_text("P1 had a BMI of 30")
        images, others = images + (kind in kinds[:5]), others + (kind not in kinds[:5])
        # Read after each file, so that a cohort from the cache must count the newest too.
        cohort = SOURCE.read(root)
        assert len({name.partition("#")[0] for name in cohort.ids}) == images
        assert sum(cohort.exclusions.values()) == others
    predicted = SOURCE.read(root, labelled=False, like=cohort.layout)
    assert (list(predicted.ids), predicted.exclusions) == (list(cohort.ids), cohort.exclusions)
    table.to_csv(root / "labels.csv", index=False)
    listed = SOURCE.read(root, labelled=False, like=cohort.layout)
    assert len(listed) + masks + sum(listed.exclusions.values()) == images + masks + others


def test_a_download_must_have_its_checksum(tmp_path, monkeypatch):
    (tmp_path / "set.npz").write_bytes(b"altered")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/set.npz"
        monkeypatch.setitem(cache.CHECKSUMS, url, f"md5:{md5(b'published').hexdigest()}")
        try:
            with pytest.raises(InputError, match="its checksum is not md5:"):
                cache.download({"set.npz": url}, "test")
            (tmp_path / "set.npz").write_bytes(b"published")
            file = cache.download({"set.npz": url}, "test") / "set.npz"
            file.write_bytes(b"damaged in the cache")
            cache.download({"set.npz": url}, "test")
        finally:
            server.shutdown()
    assert file.read_bytes() == b"published"


def test_each_checksum_is_of_an_experiments_address():
    experiments = "".join(file.read_text() for file in ROOT.glob("configs/experiment/*.yaml"))
    assert all(f"url: {address}\n" in experiments for address in cache.CHECKSUMS)
