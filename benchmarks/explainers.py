"""The explainers against the libraries, called directly on the same frozen model.

Both sides explain the values of the same stays. The truth is the peer library run to convergence.
Peers get cache-sized chunks, only the features that differ, and the model's head at one hour.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import shap
import torch
from captum.attr import IntegratedGradients, KernelShap
from lime.lime_tabular import LimeTabularExplainer
from torch import Tensor

from benchmarks.race import Row, race
from datamodules.core.batch import Batch
from datamodules.core.collate import Collator
from datamodules.icu.source import IcuSource
from explain.kinds import pose
from explain.methods.base import explaining, make_method
from explain.methods.coalitions import design
from explain.methods.lime import neighbourhood
from explain.players.base import Players
from explain.players.hourly import HourlyPlayers
from explain.question import Question
from wardlight import load
from zoo.core.model import Model
from zoo.organ_additive import OrganAdditive

CHUNK = 128
ABSENT = -1e9
"""Stands for NaN where a library would do arithmetic on it."""


def _values(model: Model, batch: Batch) -> HourlyPlayers:
    players = cast(HourlyPlayers, pose(model, batch, Question())[0])
    # The organ model's Shapley values are of its log-odds.
    forward = replace(players.forward, linked=isinstance(model, OrganAdditive))
    return replace(players, forward=forward)


def _target(model: Model, records: Batch) -> Tensor:
    output = model.forward_last(model.encoder(records), records.lengths)
    return (output.logits if isinstance(model, OrganAdditive) else output.probabilities)[:, 1]


def _mixed_risk(model: Model, options: Batch, choices: np.ndarray) -> np.ndarray:
    """The risk of raw records that take each feature from the option in `choices` [n, feature]."""
    risks, (_, steps, variables) = [], options.series.shape
    for chunk in torch.from_numpy(choices).long().split(CHUNK):
        series = options.series.gather(0, chunk[:, None, :variables].expand(-1, steps, -1))
        static = options.static.gather(0, chunk[:, variables:])
        records = Batch(chunk[:, 0], static, series, options.lengths[:1].expand(len(chunk)))
        risks.append(_target(model, records))
    return torch.cat(risks).double().numpy()


def shapley(model: Model, batch: Batch, target: int) -> Iterator[Row]:
    def ours() -> np.ndarray:
        design.cache_clear()
        return make_method("shap").attribute([_values(model, batch)], 0)[0].features.numpy()

    def on_records(players: Players, case: int, keep: np.ndarray) -> np.ndarray:
        absent, present = players.baselines[[case]], players.inputs[[case]]
        series, static = (
            torch.cat([getattr(absent, k), getattr(present, k)]) for k in ("series", "static")
        )
        return _mixed_risk(model, replace(present, series=series, static=static), keep)

    def on_channels(players: Players, case: int, keep: np.ndarray) -> np.ndarray:
        return players.keeping(case, torch.from_numpy(keep)).double().numpy()

    def kernel(play: Callable[..., np.ndarray], samples: int, seed: int = 0) -> np.ndarray:
        np.random.seed(seed)  # noqa: NPY002 (the library draws from the global generator)
        players, found = _values(model, batch), []
        for case, active in enumerate(players.active.double().numpy()):
            explainer = shap.KernelExplainer(partial(play, players, case), 0 * active[None])
            found.append(explainer.shap_values(active, nsamples=samples, l1_reg=0))
        return np.array(found)

    def captum(samples: int) -> np.ndarray:
        torch.manual_seed(0)
        players = _values(model, batch)
        found = torch.zeros(players.active.shape)
        for case, active in enumerate(players.active):
            groups = ((active.cumsum(0) - 1) * active)[model.encoder.owners]
            found[case, active] = KernelShap(players.forward).attribute(
                players.present[[case]],
                players.absent[[case]],
                additional_forward_args=(players.lengths[[case]], torch.tensor([case])),
                feature_mask=groups[None, None],
                n_samples=samples,
                perturbations_per_eval=CHUNK,
                return_input_shape=False,
            )[0]
        return found.numpy()

    def timeshap(samples: int) -> np.ndarray:
        vars(shap.explainers._kernel).setdefault("Kernel", shap.KernelExplainer)
        from timeshap.explainer.kernel import TimeShapKernel

        players, variables = _values(model, batch), batch.series.shape[2]

        def wide(records: Batch, case: int) -> np.ndarray:
            static = records.static[case].expand(records.series.shape[1], -1)
            return torch.cat([records.series[case], static], 1).nan_to_num(ABSENT)[None].numpy()

        def play(values: np.ndarray) -> np.ndarray:
            outputs = []
            for chunk in torch.from_numpy(values).float().split(CHUNK):
                chunk, lengths = (
                    chunk.masked_fill(chunk == ABSENT, torch.nan),
                    batch.lengths[:1].expand(len(chunk)),
                )
                outputs.append(
                    _target(
                        model,
                        Batch(lengths, chunk[:, 0, variables:], chunk[..., :variables], lengths),
                    )
                )
            return torch.cat(outputs)[:, None].double().numpy()

        kernels = (
            TimeShapKernel(play, wide(players.baselines, i), 0, "feature")
            for i in range(len(batch))
        )
        return np.array(
            [
                own.shap_values(wide(batch, i), pruning_idx=0, nsamples=samples, l1_reg=0)
                for i, own in enumerate(kernels)
            ]
        )

    truth = kernel(on_channels, 24576, seed=1)
    budgets = (1024, 1536, 2048, 2560, 3072, 4096)
    peers: dict[str, Callable[[int], np.ndarray]] = {
        "shap.KernelExplainer": partial(kernel, on_records),
        "Captum KernelShap": captum,
        "TimeSHAP": timeshap,
    }
    for peer, theirs in peers.items():
        yield race(
            "shap",
            peer,
            target,
            ours,
            theirs,
            budgets,
            truth,
        )


def gradients(model: Model, batch: Batch) -> Iterator[Row]:
    def ours(stays: Batch) -> np.ndarray:
        return make_method("ig").attribute([_values(model, stays)], 0)[0].features.numpy()

    def captum(stays: Batch, chunk: int | None, steps: int) -> np.ndarray:
        players = _values(model, stays)
        found: Tensor = IntegratedGradients(players.forward).attribute(
            players.present.requires_grad_(),
            players.absent,
            additional_forward_args=(players.lengths, torch.arange(len(stays))),
            n_steps=steps,
            internal_batch_size=chunk and max(chunk, len(stays)),
        )
        return players.by_feature(found.sum(1).float()).numpy()

    hours = torch.randint(
        6, int(batch.lengths.max()) + 1, (len(batch),), generator=torch.manual_seed(0)
    )
    budgets = (4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 32, 40, 50, 64)
    for name, stays in {"ig, last hour": batch, "ig, any hour": batch.until(hours)}.items():
        truth, own = captum(stays, CHUNK, 512), partial(ours, stays)
        padded, chunked = partial(captum, stays, None), partial(captum, stays, CHUNK)
        yield race(name, "Captum, padded batch", 2, own, padded, budgets, truth)
        yield race(name, "Captum, in chunks", 2, own, chunked, budgets, truth)


def surrogates(model: Model, batch: Batch) -> Iterator[Row]:
    count = len(model.schema.features)

    def ours() -> np.ndarray:
        value, measuring = make_method("lime").attribute(pose(model, batch, Question()), 0)
        return (value.features + measuring.features).numpy()

    def library(samples: int, seed: int = 0) -> np.ndarray:
        players, found = _values(model, batch), []
        for case in range(len(batch)):
            near = neighbourhood(players, case)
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
            predict = partial(_mixed_risk, model, players.options(case, near.values))
            result = explainer.explain_instance(np.zeros(count), predict, num_samples=samples)
            found.append([weight for _, weight in sorted(result.local_exp[1])])
        return np.array(found)

    budgets = (2048, 3072, 4096, 5000)
    yield race("lime", "explain_instance in a loop", 2, ours, library, budgets, library(30_000, 1))


def occlusions(model: Model, batch: Batch) -> Iterator[Row]:
    """Each variable, each hour, and each measurement left out. The peer edits the raw records."""
    from tint.attr import Occlusion

    def ours(cells: bool) -> np.ndarray:
        (found,) = make_method("occlusion", cells=cells).attribute([_values(model, batch)], 0)
        shown = found.cells if cells else found.steps
        assert shown is not None
        return shown.numpy()

    def risk(series: Tensor, static: Tensor, lengths: Tensor) -> Tensor:
        records = Batch(lengths, static, series.masked_fill(series == ABSENT, torch.nan), lengths)
        return _target(model, records)

    def library(cells: bool, _: int) -> np.ndarray:
        hours, variables = batch.series.shape[1:]
        found = [
            Occlusion(risk).attribute(
                batch.series.nan_to_num(ABSENT),
                window,
                baselines=model.encoder.baselines(batch)[0].series.nan_to_num(ABSENT),
                additional_forward_args=(batch.static, batch.lengths),
                perturbations_per_eval=CHUNK // len(batch),
            )
            for window in [(hours, 1), (1, variables), (1, 1)][: 2 + cells]
        ]
        return np.asarray(found[2] if cells else found[1][..., 0])

    for name, cells in {"with cells": True, "without cells": False}.items():
        sides = partial(ours, cells), partial(library, cells)
        yield race(f"occlusion, {name}", "time_interpret", 2, *sides, [1], library(cells, 1))


RACES = {
    "shap": (partial(shapley, target=4), "lstm", 8),
    "shap-organs": (partial(shapley, target=10), "organ-additive", 4),
    "ig": (gradients, "lstm", 128),
    "occlusion": (occlusions, "lstm", 8),
    "lime": (surrogates, "lstm", 8),
}
"""Each race, its shipped model, and its number of stays."""


def races(name: str, data: Path) -> Iterator[Row]:
    race_of, weights, stays = RACES[name]
    model, cohort = load(f"physionet2012-{weights}").model, IcuSource().read(data / "physionet2012")
    batch = Collator(cohort, model.schema)[
        np.random.default_rng(0).permutation(len(cohort))[:stays]
    ]
    with explaining(model):
        for row in race_of(model, batch):  # type: ignore[operator]
            yield row | {"name": f"{row['name']}, {model.name}", "cases": stays}
