"""LIME (Ribeiro et al. 2016): a weighted linear model of the estimate near one case.

Each raw feature is a condition: a quartile of the training values, a category, or not measured.
A neighbour redraws every feature at its training frequency. If it draws the case's own condition,
the case's data stay; if not, its values become that quartile's median. A weight therefore compares
a condition with the feature's other values, and the weights do not add up to the estimate.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from datamodules.batch import Batch
from datamodules.schema import Feature
from explain.contrast import Attribution, Contrast
from explain.method import Method, Question
from zoo.model import Model


class Bins(NamedTuple):
    """A feature's conditions in training."""

    edges: np.ndarray
    values: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, feature: Feature) -> "Bins":
        ranks = np.array(feature.ranks)
        if feature.categories is not None:
            codes = np.arange(len(ranks), dtype=np.float64)
            return cls(codes[:-1], codes, ranks)
        # The knots at sixteen evenly spaced ranks stand for the training values.
        knots = np.array(feature.knots, dtype=np.float32)
        sample = knots[np.abs(ranks - (np.arange(16)[:, None] + 0.5) / 16).argmin(1)]
        edges = np.unique(sample[[3, 7, 11]])
        edges = edges[edges < sample[-1]]
        groups = np.split(sample, np.searchsorted(sample, edges, side="right"))
        medians = [group[len(group) // 2] for group in groups]
        return cls(edges, np.array(medians), np.array([len(group) / 16 for group in groups]))


class Neighbourhood(NamedTuple):
    options: Batch
    """The case, and then one record for each condition that a feature can be given."""
    shares: list[np.ndarray]
    """[feature][option] how often each is drawn."""
    conditions: list[str]
    unmeasured: np.ndarray


@dataclass
class Lime(Method):
    name = "lime"
    samples: int = 2048

    def refusal(self, model: Model, question: Question) -> str | None:
        return None if question.since is None else "it has no baseline to measure a change from"

    def is_sampled(self, model: Model) -> bool:
        return True

    def attribute(self, contrasts: list[Contrast], seed: int) -> list[Attribution]:
        contrast = contrasts[0]
        features = contrast.model.schema.features
        bins = [Bins.of(feature) for feature in features]
        draws = _draws(self.samples, len(features), seed)
        weights, fits, conditions, unmeasured = [], [], [], []
        for case in range(len(contrast.batch)):
            near = neighbourhood(contrast, case, bins)
            choices = np.column_stack(
                [
                    np.cumsum(p)[:-1].searchsorted(u, "right")
                    for p, u in zip(near.shares, draws, strict=True)
                ]
            )
            choices[0] = 0
            options = contrast.embed(near.options)
            outputs = contrast.choosing(case, options, torch.from_numpy(choices))
            weight, fit = fit_surrogate(choices == 0, outputs.cpu().numpy())
            weights.append(weight)
            fits.append(fit)
            conditions.append(near.conditions)
            unmeasured.append(near.unmeasured)
        found, absent = contrast.ends.new_tensor(np.array(weights)), np.array(unmeasured)
        quality = {"surrogate_r2": found.new_tensor(fits)}
        return [
            Attribution(
                found * found.new_tensor(absent == (part.aspect == "measuring")),
                contrast.target.scale,
                quality=quality if part is contrast else {},
                conditions=conditions,
            )
            for part in contrasts
        ]


def fit_surrogate(same: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, float]:
    """The lime library's fit, with its tabular kernel. Row 0 of `same` is the case itself."""
    from lime.lime_base import LimeBase

    width = 0.75 * np.sqrt(same.shape[1])
    fitter = LimeBase(lambda distance: np.exp(-0.5 * (distance / width) ** 2), random_state=0)
    _, ranked, fit, _ = fitter.explain_instance_with_data(
        same.astype(np.float64),
        outputs[:, None].astype(np.float64),
        np.sqrt((~same).sum(1)),
        label=0,
        num_features=same.shape[1],
        feature_selection="none",
    )
    return np.array([weight for _, weight in sorted(ranked)]), float(fit)


def neighbourhood(contrast: Contrast, case: int, bins: list[Bins]) -> Neighbourhood:
    features, record = contrast.model.schema.features, contrast.batch[[case]]
    record = record.until(record.lengths)
    variables = record.series.shape[2]
    means = record.series[0].double().nanmean(0).float()
    own = torch.cat([means, record.static[0]]).cpu().numpy()
    table = np.full((max(len(b.values) for b in bins), len(features)), np.nan, dtype=np.float32)
    shares, conditions = [], []
    for i, (feature, (edges, values, share)) in enumerate(zip(features, bins, strict=True)):
        table[: len(values), i] = values
        if np.isnan(own[i]) or (feature.categories is not None and own[i] < 0):
            rare = np.clip(feature.absent, 0.1, 0.9)
            shares.append(np.r_[rare, share * (1 - rare)])
            conditions.append("not measured" if i < variables else feature.show(own[i]))
        else:
            position = int(np.searchsorted(edges, own[i]))
            shares.append(np.r_[share[position], share * (np.arange(len(share)) != position)])
            words = _condition(feature, edges, position)
            conditions.append(f"averaging {words}" if i < variables else words)
    options = record[[0] * (1 + len(table))]
    given = options.static.new_tensor(table)
    measured = ~record.series.isnan()
    usual = ~contrast.model.encoder.baselines(record)[1].series.isnan()
    usual[:, 0] = True
    when = torch.where(measured.any(1, keepdim=True), measured, usual)
    series = torch.cat([record.series, torch.where(when, given[:, None, :variables], torch.nan)])
    options = replace(
        options, series=series, static=torch.cat([record.static, given[:, variables:]])
    )
    return Neighbourhood(
        options, shares, conditions, np.isnan(own) & (np.arange(len(own)) < variables)
    )


def _condition(feature: Feature, edges: np.ndarray, position: int) -> str:
    if feature.categories is not None:
        return feature.show(position)
    if not len(edges):
        return feature.show(feature.typical)
    if position == 0:
        return f"≤ {feature.show(edges[0])}"
    if position == len(edges):
        return f"> {feature.show(edges[-1])}"
    return f"{feature.show(edges[position - 1], unit=False)} to {feature.show(edges[position])}"


@lru_cache(maxsize=4)
def _draws(samples: int, features: int, seed: int) -> np.ndarray:
    """[feature, sample] in [0, 1), more even than random numbers, and shared by all cases."""
    points: Tensor = torch.quasirandom.SobolEngine(features, scramble=True, seed=seed).draw(samples)
    return points.T.contiguous().numpy()
