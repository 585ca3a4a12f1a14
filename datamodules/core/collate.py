"""Cut batches from a cohort, in the columns of a fitted schema."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from datamodules.core.batch import Batch
from datamodules.core.cohort import Cohort, spans
from datamodules.core.errors import InputError
from datamodules.core.schema import Feature, Schema
from datamodules.core.task import NO_LABEL
from datamodules.io.spelling import positions_among

UNSEEN = -1
"""The value of a category that the schema does not have."""


class Collator:
    """Features and categories match by name; a feature that the cohort lacks is not measured."""

    def __init__(self, cohort: Cohort, schema: Schema) -> None:
        self.cohort, self.schema = cohort, schema
        self._static = _Columns(cohort.layout.static, schema.static)
        self._series = _Columns(cohort.layout.series, schema.series)
        self._label_offsets = schema.task.label_offsets(cohort.offsets)

    def __getitem__(self, chosen: Sequence[int] | np.ndarray) -> Batch:
        cohort, cases = self.cohort, np.asarray(chosen, dtype=np.int64)
        rows, lengths = spans(cohort.offsets, cases)

        def padded(values: np.ndarray, padding: float, lengths: np.ndarray = lengths) -> Tensor:
            valid = np.arange(lengths.max(initial=1)) < lengths[:, None]
            grid = np.full(valid.shape + values.shape[1:], padding, dtype=values.dtype)
            grid[valid] = values
            return torch.from_numpy(grid)

        batch = Batch(
            index=torch.tensor(cases),
            static=torch.from_numpy(self._static(cohort.static[cases])),
            series=padded(self._series(cohort.series[rows].astype(np.float32, copy=False)), np.nan),
            lengths=torch.from_numpy(lengths),
        )
        if cohort.labels is not None:
            labelled, counts = spans(self._label_offsets, cases)
            batch.labels = padded(cohort.labels[labelled].astype(np.int64), NO_LABEL, counts)
            if cohort.values is not None:
                batch.values = padded(cohort.values[labelled], 0, counts).float().nan_to_num()
        if cohort.concepts is not None and cohort.concepts_exact is not None:
            batch.concepts = padded(cohort.concepts[rows], np.nan)
            batch.concepts_exact = padded(cohort.concepts_exact[rows], False)
        if cohort.marks is not None:
            marks = cohort.marks[rows]
            by_channel = marks.shape[1] > 1
            batch.marks = padded(
                self._series(marks.astype(np.float32)) > 0 if by_channel else marks, False
            )
        return batch

    def in_order(self, cases: np.ndarray) -> list[list[int]]:
        """These cases from short to long, in groups of bounded size."""
        lengths = self.cohort.lengths
        most = self.schema.task.batch_steps(len(self.schema.series))
        groups: list[list[int]] = []
        for case in cases[np.argsort(lengths[cases], kind="stable")].tolist():
            if not groups or (len(groups[-1]) + 1) * lengths[case] > most:
                groups.append([])
            groups[-1].append(case)
        return groups

    def batches(self, cases: np.ndarray) -> Iterator[Batch]:
        return (self[group] for group in self.in_order(cases))


class _Columns:
    def __init__(self, have: Sequence[Feature], want: Sequence[Feature]) -> None:
        position = {feature.name: i for i, feature in enumerate(have)}
        self.targets = [i for i, feature in enumerate(want) if feature.name in position]
        self.sources = [position[want[i].name] for i in self.targets]
        self.width = len(want)
        defaults = [np.nan if feature.default is None else feature.default for feature in want]
        self.defaults = np.array(defaults, dtype=np.float32)
        self.codes: dict[int, np.ndarray] = {}
        for target, source in zip(self.targets, self.sources, strict=True):
            theirs, ours = have[source].categories, want[target].categories
            if (theirs is None) != (ours is None):
                raise InputError(
                    f"'{want[target].name}' held {'numbers' if ours is None else 'categories'} "
                    "in training but does not here. Write it as in the training data."
                )
            if theirs is not None and ours is not None:
                self.codes[target] = positions_among(ours, theirs)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if self.sources == list(range(self.width)) and values.shape[1] == self.width:
            matched = values
        else:
            matched = np.tile(self.defaults, (len(values), 1))
            matched[:, self.targets] = values[:, self.sources]
        for column, codes in self.codes.items():
            given = ~np.isnan(matched[:, column])
            matched[given, column] = codes[matched[given, column].astype(np.int64)]
        return matched
