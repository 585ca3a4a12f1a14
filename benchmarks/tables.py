"""Explanations and feature selection on the heart-failure table, against their libraries."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shap
import torch
from lime.lime_tabular import LimeTabularExplainer
from lime.submodular_pick import SubmodularPick
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit

from benchmarks.race import Row, in_turns, row, scored
from datamodules.core.batch import Batch
from datamodules.core.collate import Collator
from datamodules.core.fitting import fit_schema
from explain.kinds import pose
from explain.methods.base import explaining, make_method
from explain.methods.tree_shapley import _as_they_are
from explain.question import Question
from explain.views.pick import pick
from wardlight.config.compose import configure
from wardlight.run import sources
from zoo.core.selection import Judge, select
from zoo.encoders.table import TableEncoder
from zoo.forest import Forest

PICKED_FROM, PICKED = 100, 5


def _forest(data: Path) -> tuple[Forest, Any, Batch]:
    """Ours, the scikit-learn forest that it was copied from, and all the rows."""
    settings = configure({"experiment": "heart_failure", "data.path": data / "heart-failure"})
    (cohort,) = sources.cohorts(settings.data)
    everyone = np.arange(len(cohort))
    model = Forest(fit_schema(cohort, everyone), trees=500)
    batch = Collator(cohort, model.schema)[everyone]
    return model, model.fit([batch]), batch


def forest_shapley(data: Path) -> Iterator[Row]:
    """Each side builds its explainer from the fitted forest, with the same one baseline row.

    The error is the largest by which the values fail to add up.
    """
    from woodelf import WoodelfExplainer

    model, fitted, batch = _forest(data)
    rows, baseline = (
        model.encoder(b)[:, 0].numpy() for b in (batch, model.encoder.baselines(batch[:1])[0])
    )

    def ours() -> np.ndarray:
        _as_they_are.cache_clear()
        with explaining(model):
            return (
                make_method("shap").attribute(pose(model, batch, Question()), 0)[0].features.numpy()
            )

    def library() -> np.ndarray:
        explainer = shap.TreeExplainer(fitted, baseline, feature_perturbation="interventional")
        return np.asarray(explainer.shap_values(rows, check_additivity=False))[..., 1]

    def woodelf() -> np.ndarray:
        explainer = WoodelfExplainer(fitted, pd.DataFrame(baseline).add_prefix("x"))
        return -np.asarray(explainer.shap_values(pd.DataFrame(rows).add_prefix("x"), verbose=False))

    change = fitted.predict_proba(rows)[:, 1] - fitted.predict_proba(baseline)[:, 1]
    for peer, theirs in {"shap.TreeExplainer": library, "woodelf": woodelf}.items():
        seconds, found = in_turns(ours, theirs)
        own, other = (float(np.abs(values.sum(1) - change).max()) for values in found)
        yield row(
            "shap, a forest of 500 trees", peer, 1, *seconds, ours_error=own, peer_error=other
        )


def submodular_pick(data: Path) -> Iterator[Row]:
    """With as many samples on each side. The score is the surrogates' mean R²."""
    model, fitted, batch = _forest(data)
    rows, method = model.encoder(batch)[:, 0].numpy(), make_method("lime")

    def ours() -> float:
        with explaining(model):
            (found,) = method.attribute(pose(model, batch[:PICKED_FROM], Question()), 0)
        pick(found.features.numpy(), PICKED)
        return float(found.quality["surrogate_r2"].mean())

    def theirs() -> float:
        explainer = LimeTabularExplainer(rows, feature_selection="none", random_state=0)
        options = {
            "method": "full",
            "num_exps_desired": PICKED,
            "num_samples": vars(method)["samples"],
        }
        found = SubmodularPick(explainer, rows[:PICKED_FROM], fitted.predict_proba, **options)
        return float(np.mean([each.score for each in found.explanations]))

    yield scored("lime, submodular pick", "lime.SubmodularPick", 2, ours, theirs, rounds=1)


def selection(data: Path) -> Iterator[Row]:
    """All 2,047 subsets, by the same model and folds. The score is the chosen one's log loss."""
    from mlxtend.feature_selection import ExhaustiveFeatureSelector

    model, _, batch = _forest(data)
    assert batch.labels is not None
    rows, labels, folds = (
        model.encoder(batch)[:, 0].numpy(),
        batch.labels[:, 0].numpy(),
        torch.arange(len(batch)) % 3,
    )
    names = [feature.name for feature in model.schema.static]

    def loss(subset: list[int]) -> float:
        return float(Judge(TableEncoder(model.schema), batch, folds, False).losses([subset])) / len(
            batch
        )

    def ours() -> float:
        return loss([names.index(name) for name in select(model.schema, batch, folds)])

    def theirs() -> float:
        options = {
            "scoring": "neg_log_loss",
            "cv": PredefinedSplit(folds.numpy()),
            "print_progress": False,
        }
        search = ExhaustiveFeatureSelector(
            LogisticRegression(), 1, len(names), n_jobs=torch.get_num_threads(), **options
        )
        return loss(list(search.fit(rows, labels).best_idx_))

    yield scored("exhaustive feature selection", "mlxtend", 2, ours, theirs, rounds=1)
