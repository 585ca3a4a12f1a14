"""The LightningDataModule for any cohort."""

import sys
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from lightning.pytorch import LightningDataModule
from torch.utils.data import DataLoader

from datamodules.core.batch import Batch
from datamodules.core.cohort import Cohort
from datamodules.core.collate import Collator
from datamodules.core.errors import InputError
from datamodules.core.fitting import fit_schema
from datamodules.core.patients import also_tested, patients_in
from datamodules.core.sampling import Batches
from datamodules.core.schema import Schema
from datamodules.core.seen import Seen
from datamodules.core.splits import REPEATED, Split, check_classes, split_patients
from datamodules.events.vocabulary import without_one_offs
from datamodules.table.smote import oversample

type Part = Literal["train", "fitting", "validation", "test"]
START_METHOD = "fork" if sys.platform == "linux" else None
"""Workers only slice arrays. Unless forked, each imports torch and runs the user's script again."""


class CohortDataModule(LightningDataModule):
    """Splits a cohort by patient, and fits `schema` on the training part.

    It shares batches among ranks itself, so pass `use_distributed_sampler=False` to the Trainer.
    `public` says that patients' rows may go to W&B. `split` replaces the random one, and
    `features` limits the static features. The part `fitting` is `train` after any SMOTE.

    However the test cases are given, their patients are not learned from: `split.left_out` counts
    the cases that this costs.
    """

    def __init__(
        self,
        cohort: Cohort,
        test_cohort: Cohort | None = None,
        *,
        batch_size: int = 64,
        validation_share: float = 0.15,
        test_share: float = 0.2,
        folds: int = 1,
        fold: int = 0,
        seed: int = 0,
        split_seed: int | None = None,
        workers: int = 0,
        public: bool = False,
        smote: bool = False,
        split: Split | None = None,
        features: Collection[str] | None = None,
    ) -> None:
        super().__init__()
        if batch_size < 1:
            raise InputError("data.batch_size must be at least 1.")
        if test_cohort is not None:
            _check_outcomes(cohort, test_cohort)
        split = split or split_patients(
            cohort,
            seed=seed if split_seed is None else split_seed,
            validation=validation_share,
            test=test_share if test_cohort is None else 0,
            folds=folds,
            fold=fold,
        )
        self.split = split = _apart_from_test(cohort, test_cohort, split)
        self.schema = without_one_offs(fit_schema(cohort, split.train), cohort, split.train)
        if features is not None:
            static = tuple(feature for feature in self.schema.static if feature.name in features)
            self.schema = replace(self.schema, static=static)
        own = Collator(cohort, self.schema)
        self.collators = {"train": own, "validation": own, "test": own}
        self.cases = {"train": split.train, "validation": split.validation, "test": split.test}
        if test_cohort is not None:
            self.collators["test"] = Collator(test_cohort, self.schema)
            self.cases["test"] = np.arange(len(test_cohort))
        self.collators["fitting"], self.cases["fitting"] = own, split.train
        if smote:
            made = oversample(own[split.train], self.schema, seed)
            self.collators["fitting"] = Collator(made, self.schema)
            self.cases["fitting"] = np.arange(len(made))
        self.batch_size, self.seed, self.workers = batch_size, seed, workers
        self._epochs_done = 0
        self.seen_before: list[Seen] = []
        """By the model that this data goes on to train."""
        self.public = public or all(each.simulated for each in (cohort, test_cohort or cohort))

    def use(self, schema: Schema) -> None:
        """Cut batches for a model that was fitted elsewhere."""
        self.schema = schema
        self.collators = {part: Collator(c.cohort, schema) for part, c in self.collators.items()}

    @cached_property
    def seen(self) -> list[Seen]:
        """Whom a model has learned from, once it is trained and calibrated on this data."""
        cases = np.union1d(self.cases["train"], self.cases["validation"])
        return [
            *self.seen_before,
            Seen.of(self.collators["train"].cohort, cases, self.schema, self.public),
        ]

    def batches(self, part: Part) -> Iterator[Batch]:
        """All of a part, whatever the rank."""
        return self.collators[part].batches(self.cases[part])

    def state_dict(self) -> dict[str, int]:
        """For a checkpoint that is written at an epoch's end."""
        assert self.trainer is not None
        return {"epochs_done": self.trainer.current_epoch + 1}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._epochs_done = state_dict["epochs_done"]

    def train_dataloader(self) -> DataLoader[Batch]:
        """Each batch is a list of its parts of like length."""
        cohort, cases = self.collators["fitting"].cohort, self.cases["fitting"]
        batches = Batches(cohort, cases, self.batch_size, self.seed, *self._ranks())
        # Lightning starts a resumed run's first epoch before it calls `set_epoch`.
        batches.set_epoch(self._epochs_done)
        return self._loader("fitting", batches, Batch.by_length)

    def val_dataloader(self) -> DataLoader[Batch]:
        return self._shard("validation")

    def test_dataloader(self) -> DataLoader[Batch]:
        return self._shard("test")

    predict_dataloader = test_dataloader

    def _shard(self, part: Part) -> DataLoader[Batch]:
        """Each case once. A rank with none gets an empty batch, to keep it in step."""
        rank, ranks = self._ranks()
        groups = self.collators[part].in_order(self.cases[part])
        return self._loader(part, groups[rank::ranks] or [[]])

    def _ranks(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def _loader(
        self, part: Part, groups: Batches | list[list[int]], cut: Any = None
    ) -> DataLoader[Batch]:
        collator: Any = self.collators[part]
        on_gpu = self.trainer is not None and self.trainer.strategy.root_device.type == "cuda"
        return DataLoader(
            collator,
            batch_size=None,
            sampler=groups,
            collate_fn=cut,
            num_workers=self.workers,
            persistent_workers=self.workers > 0,
            multiprocessing_context=START_METHOD if self.workers else None,
            pin_memory=on_gpu,
        )


def _apart_from_test(cohort: Cohort, test_cohort: Cohort | None, split: Split) -> Split:
    if test_cohort is not None:
        repeated = also_tested(cohort, test_cohort)
    elif len(split.test) and not np.isin(split.test, split.train).all():
        patients = patients_in(cohort).linked
        repeated = np.isin(patients, patients[split.test])
    else:
        # Nobody is tested, or everybody is, by a model that was trained elsewhere.
        return split
    apart = split.without(repeated, REPEATED)
    if len(apart.train) < len(split.train):
        check_classes(cohort, apart)
    return apart


def _check_outcomes(cohort: Cohort, test_cohort: Cohort) -> None:
    ours, theirs = cohort.layout.task.outcome, test_cohort.layout.task.outcome
    if ours != theirs:
        raise InputError(
            f"data.path gives '{ours}' but data.test_path gives '{theirs}'. Use one outcome."
        )
