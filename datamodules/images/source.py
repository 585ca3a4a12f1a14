"""Images -> a cohort whose steps are the pixels, row by row."""

import hashlib
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from datamodules.core.cohort import Cohort
from datamodules.core.columns import read_features, read_outcome, read_sets
from datamodules.core.errors import InputError
from datamodules.core.ids import id_column, patients_of
from datamodules.core.schema import Feature, Schema
from datamodules.core.source import Data, existing, patients_by_pattern
from datamodules.core.splits import PARTS
from datamodules.core.task import ImageTask
from datamodules.images import listing
from datamodules.images.loading import frame_ids, load
from datamodules.images.patients import joined
from datamodules.images.simulator import simulate
from datamodules.io.cache import cached, download, fingerprint
from datamodules.io.files import read_table
from datamodules.io.folders import Folder
from datamodules.io.tables import Dialect, Table

TABLES = (".csv", ".tsv", ".xlsx", ".parquet")
USUAL_SIZE = 64
SIZES = range(16, 1025)
BY_IMAGE = (
    "No patient is named (data.id), so the split is by image: a patient may be on both sides."
)
GREY, COLOURS = ("grey",), ("red", "green", "blue")


@dataclass(frozen=True)
class ImageSource:
    size: int | None = None
    """The side of the square that every image is resized to. By default at most `USUAL_SIZE`."""
    colour: bool | None = None
    """By default, unless every image is grey."""
    target: str | None = None
    positive: str | None = None
    id: str | None = None
    """The table's column of patients, or a regular expression that finds them in the paths."""
    split: str | None = None
    classes: tuple[str, ...] = ()
    dialect: Dialect = field(default_factory=Dialect)

    def simulated(self, cases: int = 1000) -> Cohort:
        images, masks = simulate(cases, self.size or 32)
        ids = np.char.mod("scan%05d", np.arange(cases))
        return _cohort(
            ImageTask("lesion", ("clear", "lesion"), grid=images.shape[1:]),
            images[..., None],
            (),
            static=np.empty((cases, 0), dtype=np.float32),
            ids=ids,
            patients=ids,
            labels=masks.any((1, 2)).astype(np.int8),
            marks=masks.reshape(-1, 1),
            simulated=True,
        )

    def downloaded(self, url: str) -> Cohort:
        return self.read(self.fetched(url))

    def fetched(self, url: str) -> Path:
        return download({"images.npz": url}, "images") / "images.npz"

    def first_side(self, data: Data) -> int:
        """The shorter side of the first image. That of a large JPEG may be understated."""
        return _first_side(self._list(data, labelled=True))

    def read(self, data: Data, *, labelled: bool = True, like: Schema | None = None) -> Cohort:
        found = self._list(data, labelled)
        if not labelled or isinstance(data, pd.DataFrame):
            return self._prepare(found, labelled, like)
        key = self, like, found.left_out, fingerprint([], found.table.frame.to_csv())
        return cached(
            [*found.files, *chain(*found.masks)], key, lambda: self._prepare(found, labelled, like)
        )

    def _prepare(self, found: listing.Listing, labelled: bool, like: Schema | None) -> Cohort:
        target = self.target or "label"
        table, task = found.table, cast(ImageTask, like.task) if like else None
        labels = np.zeros(len(table), dtype=np.int64)
        if labelled or task is None:
            if target not in table:
                raise InputError(
                    f"{table.name} gives no '{target}'. Put each class in a folder of its own, or "
                    "name the table's column in data.target."
                )
            classes, labels = read_outcome(table, target, self.positive, task)
            outcome = classes[1] if len(classes) == 2 and classes[1] != "1" else target
            task = task or ImageTask(outcome, classes, grid=(self._size(found),) * 2)
        headers = {row: found.header(row) for row in np.flatnonzero(labels >= 0).tolist()}
        # Each frame of a file is a case, so a row may repeat.
        rows = np.repeat(list(headers), [each.frames for each in headers.values()]).astype(int)
        ids = frame_ids(np.asarray(table.ids("image"), str), headers)
        sets = read_sets(table, (self.split or self._own_split(table)) if like is None else None)
        colour = self.colour if like is None else len(like.series) > 1
        squares, marks, gaps = load(found, headers, task.grid[0], colour)
        digests = np.array([hashlib.sha256(each.tobytes()).hexdigest()[:16] for each in squares])
        left_out = found.left_out | {
            "images with no label": len(table) - len(headers),
            "pixels that are NaN or infinite": gaps,
        }
        if sets is not None:
            is_test = np.array([PARTS.get(part) == "test" for part in sets[rows]])
            kept = np.flatnonzero(is_test | ~np.isin(digests, digests[is_test]))
            left_out["training images that are copies of test images"] = len(rows) - len(kept)
            # In place, since they may not fit in memory twice.
            for case, source in enumerate(kept):
                squares[case], marks[case] = squares[source], marks[source]
            squares, marks = squares[: len(kept)], marks[: len(kept)]
            rows, ids, digests = rows[kept], ids[kept], digests[kept]
        tagged = np.array([headers[row].patient for row in rows.tolist()], str)
        patients, note = self._groups(table, labelled, rows, tagged, digests)
        if labelled and like is None and len(set(patients)) == 1 < len(headers) and tagged[0]:
            raise InputError(
                f"All images of {table.name} have the same patient, as after anonymising. Give "
                "data.id: a column, or a regular expression that finds the patient in a path."
            )
        notes = [note]
        if several := sum(each.frames > 1 for each in headers.values()):
            notes.append(f"{several} files have several frames, and each frame is a case.")
        about, values = _about(table, labelled)
        return _cohort(
            task,
            squares,
            about,
            static=values[rows],
            ids=ids,
            patients=patients,
            labels=labels[rows] if labelled else None,
            marks=marks.reshape(-1, 1) if marks.any() else None,
            sets=None if sets is None else sets[rows],
            notes=["The data's own split is used."] * (sets is not None) + notes,
            exclusions={reason: count for reason, count in left_out.items() if count},
        )

    def _list(self, data: Data, labelled: bool) -> listing.Listing:
        if isinstance(data, pd.DataFrame):
            return listing.from_table(read_table(data, self.dialect), Path())
        path = existing(data)
        own = [path]
        if path.is_dir():
            own = [file for file in sorted(path.iterdir()) if not file.name.startswith((".", "~$"))]
        own = [file for file in own if file.suffix.lower() in (*TABLES, ".npz")]
        if not own:
            return listing.from_folder(path)
        if len(own) > 1:
            raise InputError(f"{path} has {own[0].name} and {own[1].name}. Give one's path.")
        if own[0].suffix.lower() == ".npz":
            found = listing.from_medmnist(own[0], self.classes * labelled)
        else:
            found = listing.from_table(read_table(own[0], self.dialect), own[0].parent)
        folder = Folder.at(path)
        listed = {file.resolve() for file in chain(own, found.files, *found.masks)}
        used = (file for file in folder.files if file.resolve() in listed)
        return replace(found, left_out=folder.left_out(used, "files that are not listed"))

    def _size(self, found: listing.Listing) -> int:
        size = self.size or max(min(_first_side(found), USUAL_SIZE), SIZES.start)
        if size not in SIZES:
            raise InputError(f"data.size must lie between {SIZES.start} and {SIZES[-1]}.")
        return size

    @staticmethod
    def _own_split(table: Table) -> str | None:
        return "split" if "split" in table and len(table.ids("split").categories) > 1 else None

    def _groups(
        self,
        table: Table,
        labelled: bool,
        rows: np.ndarray,
        tagged: np.ndarray,
        digests: np.ndarray,
    ) -> tuple[np.ndarray, str]:
        """[case] whose each is, and a note on it. `tagged` are the ids that DICOM files hold."""
        if (named := self._patients(table, labelled)) is not None:
            patients = named[rows] if self.id or not any(tagged) else joined(named[rows], tagged)
            return patients, "The split is by patient."
        # With no patients, copies of an image and the frames of a file at least stay together.
        patients = digests
        if any(tagged) or len(set(rows)) < len(rows):
            # Different patients' scans may have the same blank frame.
            copies = tagged if all(tagged) else digests
            patients = joined(tagged, copies, rows.astype(str))
        if not any(tagged):
            return patients, BY_IMAGE
        note = "The split is by the patient's id in the DICOM files."
        if unnamed := np.count_nonzero(tagged == ""):
            note += f" {unnamed} images name no patient (data.id), who may be on both sides."
        return patients, note

    def _patients(self, table: Table, labelled: bool) -> np.ndarray | None:
        if self.id and labelled and self.id not in table:
            return np.array(patients_by_pattern(self.id, table.ids("image")))
        if not self.id and (found := patients_of(table, ["image", "mask"])):
            return found[1]
        column = self.id if self.id and self.id in table else id_column(table, ["image"])
        return np.asarray(table.ids(column), str) if column else None


def _first_side(found: listing.Listing) -> int:
    with closing(found.frames(0, USUAL_SIZE)) as frames:
        return min(next(frames).size)


def _about(table: Table, labelled: bool) -> tuple[tuple[Feature, ...], np.ndarray]:
    """Age and sex name subgroups, and are no inputs. So "90+" and "067Y" do as ages."""
    if labelled and "age" in table:
        years = table.frame["age"].astype(str).str.replace(r"^\s*>|[+Yy]\s*$", "", regex=True)
        table = replace(table, frame=table.frame.assign(age=years))
    known = [Feature("age", "Age", "years"), Feature("sex", "Sex", categories=())]
    return read_features(table, [f for f in known if labelled and f.name in table], {})


def _cohort(
    task: ImageTask, squares: np.ndarray, about: tuple[Feature, ...], **fields: Any
) -> Cohort:
    cases, height, width, colours = squares.shape
    features = tuple(Feature(name, name) for name in (GREY if colours == 1 else COLOURS))
    return Cohort(
        Schema(task, about, features),
        offsets=np.arange(cases + 1) * height * width,
        series=squares.reshape(-1, colours),
        **fields,
    )
