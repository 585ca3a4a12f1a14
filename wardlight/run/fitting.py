"""From settings and a split to a datamodule, and from there to a fitted `Estimator`."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from datamodules.core.cohort import Cohort
from datamodules.core.errors import InputError
from datamodules.core.splits import Split, inner_splits
from datamodules.module import CohortDataModule
from wardlight.config.settings import Settings
from wardlight.run import assembly
from zoo.calibration import calibrate, held_out
from zoo.core.estimator import Estimator
from zoo.core.selection import select

INNER_FOLDS = 5
SELECTION_FOLDS = 3


def datamodule(settings: Settings, cohorts: list[Cohort], split: Split) -> CohortDataModule:
    """Selection, scaling and SMOTE all see `split.train` alone."""
    data, seed = settings.data, settings.seed
    common: dict[str, Any] = {"split": split, "seed": seed, "public": data.public}
    common |= {"batch_size": data.batch_size, "workers": data.workers}
    if (data.select or data.smote) and cohorts[0].values is not None:
        raise InputError("data.select and data.smote need an outcome of classes. Turn them off.")
    if data.select:
        plain = CohortDataModule(cohorts[0], **common)
        parts = [s.validation for s in inner_splits(cohorts[0], split.train, SELECTION_FOLDS, seed)]
        folds = torch.cat([torch.full((len(part),), i) for i, part in enumerate(parts)])
        batch = plain.collators["train"][np.concatenate(parts)]
        common["features"] = select(
            plain.schema, batch, folds, settings.trainer["enable_progress_bar"]
        )
    return CohortDataModule(*cohorts, **common, smote=data.smote)


def without_validation(cohort: Cohort, split: Split, below: int) -> Split:
    """The split for an `Estimator`: on a small cohort, it trains on validation cases too."""
    known = np.union1d(split.train, split.validation)
    # Every inner fold must leave some of each class to train on.
    enough = np.bincount(cohort.outcomes()[known]).min() >= INNER_FOLDS
    if cohort.layout.task.when or cohort.sets is not None or len(known) >= below or not enough:
        return split
    return replace(split, train=known, validation=known[:0])


def fit_estimator(settings: Settings, model: Estimator, data: CohortDataModule) -> dict[str, float]:
    """Fit and calibrate, and return the validation scores."""
    model.fit(data.batches("fitting"), settings.seed)
    parts = held_out(model, data.batches("validation"))
    if not parts:
        cohort = data.collators["train"].cohort
        for split in inner_splits(cohort, data.cases["train"], INNER_FOLDS, settings.seed):
            inner = datamodule(settings, [cohort], split)
            twin = assembly.model(settings, inner.schema)
            assert isinstance(twin, Estimator)
            twin.fit(inner.batches("fitting"), settings.seed)
            parts += held_out(twin, inner.batches("validation"))
    return calibrate(model, parts)
