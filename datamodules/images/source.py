"""Images -> a cohort whose steps are the pixels, row by row."""

import hashlib
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from datamodules.core.cohort import Cohort
from datamodules.core.columns import read_features, read_outcome, read_sets
from datamodules.core.errors import InputError
from datamodules.core.ids import id_column, patients_of
from datamodules.core.schema import Feature, Schema
from datamodules.core.source import Data, existing, patients_by_pattern
from datamodules.core.splits import PARTS
from datamodules.core.task import ImageTask, Task
from datamodules.images import listing, pixels
from datamodules.images.simulator import simulate
from datamodules.io.cache import cached, download, fingerprint, scratch_array
from datamodules.io.files import read_table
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
        return self.read(download({"images.npz": url}, "images") / "images.npz")

    def read(self, data: Data, *, labelled: bool = True, like: Schema | None = None) -> Cohort:
        found = self._list(data, labelled)
        if not labelled or isinstance(data, pd.DataFrame):
            return self._prepare(found, labelled, like)
        key = self, like, fingerprint([], found.table.frame.to_csv())
        return cached(
            [*found.files, *chain(*found.masks)], key, lambda: self._prepare(found, labelled, like)
        )

    def _prepare(self, found: listing.Listing, labelled: bool, like: Schema | None) -> Cohort:
        target = self.target or "label"
        table, task = found.table, like.task if like else None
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
        rows = np.flatnonzero(labels >= 0)
        sets = read_sets(table, (self.split or self._own_split(table)) if like is None else None)
        colour = self.colour if like is None else len(like.series) > 1
        squares, marks = _load(found, rows, task.grid[0], colour)
        digests = np.array([hashlib.sha256(each.tobytes()).hexdigest()[:16] for each in squares])
        left_out = {"images with no label": len(table) - len(rows)}
        if sets is not None:
            is_test = np.array([PARTS.get(part) == "test" for part in sets[rows]])
            kept = np.flatnonzero(is_test | ~np.isin(digests, digests[is_test]))
            left_out["training images that are copies of test images"] = len(rows) - len(kept)
            # In place, since they may not fit in memory twice.
            for case, source in enumerate(kept):
                squares[case], marks[case] = squares[source], marks[source]
            squares, marks, rows, digests = (
                squares[: len(kept)],
                marks[: len(kept)],
                rows[kept],
                digests[kept],
            )
        ids, named = np.asarray(table.ids("image"), str)[rows], self._patients(table, labelled)
        notes = ["The split is by patient." if named is not None else BY_IMAGE]
        about, values = _about(table, labelled)
        return _cohort(
            task,
            squares,
            about,
            static=values[rows],
            ids=ids,
            # With no patients, copies of an image at least stay together.
            patients=digests if named is None else named[rows],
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
        if path.is_dir():
            own = [f for f in path.iterdir() if f.suffix.lower() in (*TABLES, ".npz")]
            if len(own) > 1:
                raise InputError(f"{path} has {own[0].name} and {own[1].name}. Give one's path.")
            path = own[0] if own else path
        if path.suffix.lower() == ".npz":
            return listing.from_medmnist(path, self.classes * labelled)
        if path.suffix.lower() in TABLES:
            return listing.from_table(read_table(path, self.dialect), path.parent)
        return listing.from_folder(path)

    def _size(self, found: listing.Listing) -> int:
        size = self.size or max(min(*found.open(0, USUAL_SIZE).size, USUAL_SIZE), SIZES.start)
        if size not in SIZES:
            raise InputError(f"data.size must lie between {SIZES.start} and {SIZES[-1]}.")
        return size

    @staticmethod
    def _own_split(table: Table) -> str | None:
        return "split" if "split" in table and len(table.ids("split").categories) > 1 else None

    def _patients(self, table: Table, labelled: bool) -> np.ndarray | None:
        if self.id and labelled and self.id not in table:
            return np.array(patients_by_pattern(self.id, table.ids("image")))
        if not self.id and (found := patients_of(table, ["image", "mask"])):
            return found[1]
        column = self.id if self.id and self.id in table else id_column(table, ["image"])
        return np.asarray(table.ids(column), str) if column else None


def _load(
    found: listing.Listing, rows: np.ndarray, size: int, colour: bool | None
) -> tuple[np.ndarray, np.ndarray]:
    """[case, size, size, colour] and [case, size, size] the marks."""
    squares = scratch_array((len(rows), size, size, 3), np.uint8)
    marks = scratch_array((len(rows), size, size), np.bool_)
    for case, row in enumerate(rows.tolist()):
        squares[case] = pixels.square(found.open(row, size), size)
        for file in found.masks[row] if found.masks else ():
            marks[case] |= pixels.region(pixels.open_image(file, size), size)
    if colour or (colour is None and not pixels.is_grey(squares)):
        return squares, marks
    for each in squares:
        each[..., 0] = each.mean(2).round()
    return squares[..., :1], marks


def _about(table: Table, labelled: bool) -> tuple[tuple[Feature, ...], np.ndarray]:
    """Age and sex name subgroups, and are no inputs. So "90+" and "067Y" do as ages."""
    if labelled and "age" in table:
        years = table.frame["age"].astype(str).str.replace(r"^\s*>|[+Yy]\s*$", "", regex=True)
        table = replace(table, frame=table.frame.assign(age=years))
    known = [Feature("age", "Age", "years"), Feature("sex", "Sex", categories=())]
    return read_features(table, [f for f in known if labelled and f.name in table], {})


def _cohort(task: Task, squares: np.ndarray, about: tuple[Feature, ...], **fields: Any) -> Cohort:
    cases, height, width, colours = squares.shape
    features = tuple(Feature(name, name) for name in (GREY if colours == 1 else COLOURS))
    return Cohort(
        Schema(task, about, features),
        offsets=np.arange(cases + 1) * height * width,
        series=squares.reshape(-1, colours),
        **fields,
    )
