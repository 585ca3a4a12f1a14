"""SMOTE (Chawla et al. 2002) on training rows, aware of categories and of missing values."""

import numpy as np

from datamodules.core.batch import Batch
from datamodules.core.cohort import Cohort
from datamodules.core.errors import InputError
from datamodules.core.schema import Schema

NEIGHBOURS = 5


def oversample(batch: Batch, schema: Schema, seed: int) -> Cohort:
    """These rows, and made-up ones until every class is as large as the largest."""
    from imblearn.over_sampling import SMOTE, SMOTEN, SMOTENC

    assert batch.labels is not None
    values, labels = batch.static.double().numpy(), batch.labels[:, 0].numpy()
    neighbours = min(NEIGHBOURS, int(np.unique_counts(labels).counts.min()) - 1)
    if neighbours < 1:
        raise InputError("data.smote needs two training rows of each class. Turn it off.")
    missing, features = np.isnan(values), schema.static
    # A yes-or-no number is a category too: no patient is 0.4 of a smoker.
    discrete = np.array([f.categories is not None or len(f.knots) <= 2 for f in features])
    spread = np.where(discrete, 1, [feature.spread for feature in features])
    gaps = np.flatnonzero(missing.any(0))
    filled = np.where(missing, [feature.typical for feature in features], values) / spread
    is_category = np.r_[discrete, np.ones(len(gaps), dtype=bool)]
    settings = {"k_neighbors": neighbours, "random_state": seed}
    if is_category.all() or not is_category.any():
        sampler = (SMOTEN if is_category.all() else SMOTE)(**settings)
    else:
        sampler = SMOTENC(np.flatnonzero(is_category).tolist(), **settings)
    rows, labels = sampler.fit_resample(np.c_[filled, missing[:, gaps]], labels)
    made = rows[:, : len(features)] * spread
    made[:, gaps] = np.where(rows[:, len(features) :] > 0, np.nan, made[:, gaps])
    made[made < np.where([f.categories is None for f in features], -np.inf, 0)] = np.nan
    names = np.arange(len(made)).astype(str)
    return Cohort.of_rows(schema, made, ids=names, patients=names, labels=labels)
