"""The explainers against the libraries, called directly on the same frozen model.

Both sides explain the values of the same stays. The truth is the peer library run to convergence.
Peers get cache-sized chunks, only the features that differ, and the model's head at one hour.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
import shap
import torch
from captum.attr import IntegratedGradients, KernelShap
from lime.lime_tabular import LimeTabularExplainer
from torch import Tensor

from benchmarks.race import Row, race
from datamodules.batch import Batch
from datamodules.collate import Collator
from explain.coalitions import design
from explain.contrast import Contrast
from explain.kinds import pose
from explain.kinds.hourly import HourlyContrast
from explain.method import explaining, make_method
from explain.question import Question
from explain.surrogate import neighbourhood
from wardlight import Run, load, sources
from wardlight.config import configure
from zoo.model import Model

CHUNK = 128


def _values(model: Model, batch: Batch) -> HourlyContrast:
    return cast(HourlyContrast, pose(model, batch, Question())[0])


def _mixed_risk(model: Model, options: Batch, choices: np.ndarray) -> np.ndarray:
    """The risk of raw records that take each feature from the option in `choices` [n, feature]."""
    risks, (_, steps, variables) = [], options.series.shape
    for chunk in torch.from_numpy(choices).long().split(CHUNK):
        series = options.series.gather(0, chunk[:, None, :variables].expand(-1, steps, -1))
        static = options.static.gather(0, chunk[:, variables:])
        records = Batch(chunk[:, 0], static, series, options.lengths[:1].expand(len(chunk)))
        risks.append(model.final(model.encoder(records), records.lengths).probabilities[:, 1])
    return torch.cat(risks).double().numpy()


def shapley(model: Model, batch: Batch) -> Iterator[Row]:
    def ours() -> np.ndarray:
        design.cache_clear()
        return make_method("shap").attribute([_values(model, batch)], 0)[0].features.numpy()

    def on_records(contrast: Contrast, case: int, keep: np.ndarray) -> np.ndarray:
        absent, present = contrast.baseline[[case]], contrast.batch[[case]]
        series, static = (
            torch.cat([getattr(absent, k), getattr(present, k)]) for k in ("series", "static")
        )
        return _mixed_risk(model, replace(present, series=series, static=static), keep)

    def on_channels(contrast: Contrast, case: int, keep: np.ndarray) -> np.ndarray:
        return contrast.keeping(case, torch.from_numpy(keep)).double().numpy()

    def kernel(play: Callable[..., np.ndarray], samples: int, seed: int = 0) -> np.ndarray:
        np.random.seed(seed)  # noqa: NPY002 (the library draws from the global generator)
        contrast, found = _values(model, batch), []
        for case, players in enumerate(contrast.players.double().numpy()):
            explainer = shap.KernelExplainer(partial(play, contrast, case), 0 * players[None])
            found.append(explainer.shap_values(players, nsamples=samples, l1_reg=0))
        return np.array(found)

    def captum(samples: int) -> np.ndarray:
        torch.manual_seed(0)
        contrast = _values(model, batch)
        found = torch.zeros(contrast.players.shape)
        for case, players in enumerate(contrast.players):
            groups = ((players.cumsum(0) - 1) * players)[model.encoder.owners]
            found[case, players] = KernelShap(contrast.evaluate).attribute(
                contrast.present[[case]],
                contrast.absent[[case]],
                additional_forward_args=(contrast.lengths[[case]], torch.tensor([case])),
                feature_mask=groups[None, None],
                n_samples=samples,
                perturbations_per_eval=CHUNK,
                return_input_shape=False,
            )[0]
        return found.numpy()

    truth = kernel(on_channels, 24576, seed=1)
    budgets = (768, 1024, 1280, 1536, 1792, 2048, 2560, 3072)
    yield race("shap", "shap.KernelExplainer", 3, ours, partial(kernel, on_records), budgets, truth)
    yield race("shap", "Captum KernelShap", 3, ours, captum, (1024, 2048), truth)
    helped = "shap.KernelExplainer on Wardlight's channel mixing"
    yield race("shap", helped, None, ours, partial(kernel, on_channels), budgets, truth)


def gradients(model: Model, batch: Batch) -> Iterator[Row]:
    def ours(stays: Batch) -> np.ndarray:
        return make_method("ig").attribute([_values(model, stays)], 0)[0].features.numpy()

    def captum(stays: Batch, chunk: int | None, steps: int) -> np.ndarray:
        contrast = _values(model, stays)
        found: Tensor = IntegratedGradients(contrast.evaluate).attribute(
            contrast.present.requires_grad_(),
            contrast.absent,
            additional_forward_args=(contrast.lengths, torch.arange(len(stays))),
            n_steps=steps,
            internal_batch_size=chunk and max(chunk, len(stays)),
        )
        return contrast.by_feature(found.sum(1).float()).numpy()

    hours = torch.randint(
        6, int(batch.lengths.max()) + 1, (len(batch),), generator=torch.manual_seed(0)
    )
    budgets = (4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 32, 40, 50, 64)
    for name, stays in {"ig, last hour": batch, "ig, any hour": batch.until(hours)}.items():
        truth, own = captum(stays, CHUNK, 512), partial(ours, stays)
        padded, chunked = partial(captum, stays, None), partial(captum, stays, CHUNK)
        yield race(name, "Captum, padded batch", 2, own, padded, budgets, truth)
        yield race(name, "Captum, in chunks", None, own, chunked, budgets, truth)
        yield race(
            f"{name}, worst stay", "Captum, padded batch", 2, own, padded, budgets, truth, np.max
        )


def surrogates(model: Model, batch: Batch) -> Iterator[Row]:
    count = len(model.schema.features)

    def ours() -> np.ndarray:
        value, measuring = make_method("lime").attribute(pose(model, batch, Question()), 0)
        return (value.features + measuring.features).numpy()

    def library(samples: int, seed: int = 0) -> np.ndarray:
        contrast, found = _values(model, batch), []
        for case in range(len(batch)):
            near = neighbourhood(contrast, case)
            statistics: dict[str, object] = {key: {} for key in ("means", "mins", "maxs", "stds")}
            statistics["feature_values"] = [np.arange(len(shares)) for shares in near.shares]
            statistics["feature_frequencies"] = near.shares
            explainer = LimeTabularExplainer(
                np.zeros((2, count)),
                "regression",
                categorical_features=range(count),
                discretize_continuous=False,
                feature_selection="none",
                training_data_stats=statistics,
                random_state=seed * len(batch) + case,
            )
            predict = partial(_mixed_risk, model, contrast.options(case, near.values))
            result = explainer.explain_instance(np.zeros(count), predict, num_samples=samples)
            found.append([weight for _, weight in sorted(result.local_exp[1])])
        return np.array(found)

    budgets = (2048, 3072, 4096, 5000)
    yield race("lime", "explain_instance in a loop", 2, ours, library, budgets, library(30_000, 1))


RACES = {"shap": (shapley, 16), "ig": (gradients, 128), "lime": (surrogates, 8)}
"""Each race, and its number of stays."""


def races(name: str, run: Run) -> Iterator[Row]:
    """On test stays of a finished run of a network."""
    model, (race_of, stays) = load(run).model, RACES[name]
    cohort = sources.cohorts(configure({"config": run.folder / "config.yaml"}))[0]
    tested = np.flatnonzero(np.isin(cohort.ids, run.predictions["id"].unique()))
    batch = Collator(cohort, model.schema)[np.random.default_rng(0).permutation(tested)[:stays]]
    with explaining(model):
        yield from [row | {"cases": stays} for row in race_of(model, batch)]
