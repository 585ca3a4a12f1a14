import json

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, precision_recall_curve
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from torch import nn

from datamodules.core.errors import InputError
from datamodules.core.schema import Feature
from datamodules.core.task import Task
from datamodules.module import CohortDataModule
from datamodules.table.simulator import simulate
from datamodules.table.source import TableSource
from explain.views.effects import impurity_importance
from tests.conftest import SMALL
from tests.helpers import fit, trainer
from zoo import saving
from zoo.classifier import Classifier
from zoo.core.predictions import joined
from zoo.core.selection import Judge, select
from zoo.encoders.hourly import SUMMARIES, History
from zoo.encoders.scaling import NormalScores
from zoo.encoders.table import TableEncoder
from zoo.layers.recurrent import Recurrent
from zoo.layers.trees import Nodes, Trees
from zoo.outcomes.base import HeldOut
from zoo.outcomes.classes import Classes, best_threshold
from zoo.saving import build


@pytest.mark.parametrize("name", ["logistic", "tree", "forest", "boosting"])
def test_the_arrays_predict_three_classes_as_scikit_learn_does(name):
    table = simulate(600).drop(columns="died")
    table["grade"] = pd.qcut(table["age"] + 20 * table["creatinine"], 3, labels=list("abc"))
    data = CohortDataModule(TableSource("grade").read(table))
    model = saving.build(name, data.schema, **SMALL.get(name, {}))
    fitted, batch = model.fit(data.batches("train")), next(data.batches("test"))
    theirs = fitted.predict_proba(model.encoder(batch)[:, 0].numpy())
    np.testing.assert_allclose(model(batch).probabilities[:, 0], theirs, atol=3e-3)
    if name == "forest":
        owners = model.encoder.owners.numpy()
        by_feature = np.bincount(owners, fitted.feature_importances_)
        np.testing.assert_allclose(impurity_importance(model), by_feature, atol=1e-5)


def test_the_bilstm_equals_a_packed_one():
    torch.manual_seed(0)
    ours, packed = (
        Recurrent(4, 4, 6, both_ways=True),
        nn.LSTM(4, 6, batch_first=True, bidirectional=True),
    )
    backward = {f"{key}_reverse": value for key, value in ours.backward.state_dict().items()}
    packed.load_state_dict(ours.lstm.state_dict() | backward)
    inputs, lengths = torch.randn(4, 9, 4), torch.tensor([3, 9, 1, 6])
    theirs = packed(nn.utils.rnn.pack_padded_sequence(inputs, lengths, True, False))[0]
    valid = torch.arange(9) < lengths[:, None]
    theirs = nn.utils.rnn.pad_packed_sequence(theirs, batch_first=True)[0]
    torch.testing.assert_close(ours.sequence(inputs, lengths)[valid], theirs[valid])


def test_the_judge_of_subsets_equals_scikit_learns_cross_validation(modules):
    data = modules["table"]
    batch, encoder = next(data.batches("train")), TableEncoder(data.schema)
    folds, labels = torch.arange(len(batch)) % 3, batch.labels[:, 0].numpy()
    subsets = [(0,), (1, 4), (0, 1, 2, 3, 4, 5)]
    ours = Judge(encoder, batch, folds, progress=False).losses(subsets)
    for subset, loss in zip(subsets, ours, strict=True):
        rows = encoder(batch)[:, 0, np.isin(encoder.owners, subset)].numpy()
        judge, parts = LogisticRegression(tol=1e-8), PredefinedSplit(folds)
        theirs = cross_val_predict(judge, rows, labels, cv=parts, method="predict_proba")
        assert loss == pytest.approx(log_loss(labels, theirs, normalize=False), rel=1e-3)


@pytest.mark.parametrize("noise", [0, 14], ids=["exhaustive", "greedy"])
def test_selection_finds_the_planted_features(noise):
    columns = np.random.default_rng(0).normal(size=(2000, noise))
    table = simulate(2000).assign(**{f"noise_{chr(97 + i)}": columns[:, i] for i in range(noise)})
    data = CohortDataModule(TableSource("died").read(table))
    batch = next(data.batches("train"))
    kept = select(data.schema, batch, torch.arange(len(batch)) % 3)
    assert {"age", "creatinine", "smoker"} <= set(kept)
    assert len(kept) < len(data.schema.static) - noise / 3


@pytest.mark.parametrize("name", ["logistic", "tree", "forest", "boosting"])
def test_the_arrays_predict_as_scikit_learn_does(name, data):
    model = saving.build(name, data.schema, max_rows=3000, **SMALL.get(name, {}))
    fitted = model.fit(data.batches("train"))
    batch = next(data.batches("test"))
    rows = model.encoder(batch)[batch.valid]
    ours = model.trees(rows)[:, 0] if name in ("tree", "forest") else model.scores(rows).sigmoid()
    np.testing.assert_allclose(ours.flatten(), fitted.predict_proba(rows.numpy())[:, 1], atol=1e-5)


def test_many_rows_in_threads_reach_the_leaves_of_scikit_learn(modules, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    model = saving.build("forest", modules["table"].schema, trees=15)
    fitted = model.fit(modules["table"].batches("train"))
    rows = torch.randn(40_001, model.encoder.width)
    expected = fitted.predict_proba(rows.numpy())[:, 1]
    np.testing.assert_allclose(model.trees(rows)[:, 0], expected, atol=1e-6)


@pytest.mark.parametrize(("array", "value"), [("channel", 10**6), ("branches", 0), ("roots", -1)])
def test_saved_trees_that_lead_nowhere_are_refused(array, value, modules, tmp_path):
    model = fit("tree", modules["table"])
    getattr(model.trees, array)[-1] = value
    saving.save(model, tmp_path)
    with pytest.raises(InputError, match="damaged"):
        saving.load(tmp_path)


def test_a_threshold_between_two_floats_keeps_them_apart():
    low = np.nextafter(np.float32(1), np.float32(2))
    high = np.nextafter(low, np.float32(2))
    trees, children = Trees(), np.array([1, 0, 0])
    cut, value = np.full(3, (float(low) + float(high)) / 2), np.array([[0], [1], [2]])
    trees.store([Nodes(children == 0, children, 2 * children, 0 * children, cut, value, cut)])
    assert trees(torch.tensor([[low], [high]]))[:, 0].tolist() == [1, 2]


def test_summaries_against_pandas():
    series = pd.Series([np.nan, 2, np.nan, -3, *[np.nan] * 14, 1, 5])
    days, pairs = (
        (series.index / 24).to_series(series.index) + 0 * series,
        series.notna().cumsum() - 1,
    )
    lately = series.notna().rolling(12, 1).sum()
    expected = {
        "latest": series.ffill(),
        "first": series.where(series.index == 1).ffill(),
        "mean": series.expanding().mean(),
        "highest": series.expanding().max(),
        "lowest": series.expanding().min(),
        "deviation": series.abs().ffill(),
        "mean_deviation": series.abs().expanding().mean(),
        "freshness": np.exp(
            (series.index.to_series().where(series.notna()).ffill() - series.index) / 8
        ),
        "rate": series.notna().expanding().mean() ** 0.5,
        "recent": (series.fillna(0).rolling(12, 1).sum() + series.ffill() / 2) / (lately + 0.5),
        "recent_rate": (lately / 12) ** 0.5,
        "change": series.ffill() - series.expanding().mean(),
        "recent_highest": series.ffill().rolling(12, 1).max(),
        "recent_lowest": series.ffill().rolling(12, 1).min(),
        "trend": days.expanding().cov(series) * pairs / (days.expanding().var() * pairs + 0.1),
        "spread": (series - series.expanding().mean()).abs().expanding().mean(),
    }
    raw = torch.tensor(series.to_numpy(np.float32))[None, :, None]
    assert set(expected) == set(SUMMARIES)
    for name, values in expected.items():
        found = SUMMARIES[name](raw.nan_to_num(), History(raw))
        np.testing.assert_allclose(found.flatten(), values.fillna(0), atol=1e-6, err_msg=name)


def test_normal_scores():
    feature = Feature("x", "x", typical=2, knots=(1, 2, 10), ranks=(0.1, 0.5, 0.8))
    found = NormalScores([feature])(torch.tensor([[-5], [1], [2], [6], [1e9], [np.nan]]))
    low, high = norm.ppf([0.1, 0.8])
    np.testing.assert_allclose(found[:, 0], [low, low, 0, high / 2, high, 0], atol=1e-6)


def test_calibration_recovers_a_known_distortion(data):
    torch.manual_seed(0)
    scores, platt = torch.randn(40_000, 1), Classes(Task("y", ("0", "1")))
    labels = torch.bernoulli((0.5 * scores[:, 0] - 1).sigmoid()).long()
    platt.calibrate(HeldOut(platt(scores), labels, labels >= 0))
    assert (float(platt.slope), float(platt.offset)) == pytest.approx((0.5, -1), abs=0.04)

    model, hazard = saving.build("sofa_concept", data.schema, version=1), torch.rand(40_000)
    logits = torch.stack([torch.zeros_like(hazard), hazard.expm1().log()], dim=1)
    labels = torch.bernoulli(1 - (-2 * hazard).exp()).long()
    model.calibrate(HeldOut(logits, labels, labels >= 0))
    assert float(model.log_scale.exp()) == pytest.approx(2, abs=0.06)


def test_the_threshold_has_the_best_f1():
    torch.manual_seed(0)
    risks = torch.rand(500).round(decimals=1)
    labels = torch.bernoulli(risks**2).long()
    precision, recall, cuts = precision_recall_curve(labels, risks)
    best = cuts[np.argmax(2 * precision * recall / (precision + recall))]
    assert torch.equal(risks >= best_threshold(risks, labels), risks >= best)


def test_a_damaged_or_newer_folder_is_refused(trained, tmp_path):
    saving.save(trained("lstm"), tmp_path)
    (tmp_path / "weights.safetensors").write_bytes(b"cut")
    with pytest.raises(InputError, match="not a whole model"):
        saving.load(tmp_path)
    (tmp_path / "model.json").write_text(json.dumps({"format_version": saving.FORMAT_VERSION + 1}))
    with pytest.raises(InputError, match="Upgrade"):
        saving.load(tmp_path)


def test_a_checkpoint_is_calibrated_when_it_is_tested_or_predicts(modules, tmp_path):
    data = modules["table"]
    module = Classifier(build("mlp", data.schema), 0.01)
    runner = trainer(3, enable_checkpointing=True, default_root_dir=tmp_path)
    runner.fit(module, datamodule=data)
    runner.test(module, datamodule=data, verbose=False)
    expected, slope = module.scored, float(module.model.outcome.slope)
    runner.test(ckpt_path="best", datamodule=data, verbose=False)
    pd.testing.assert_frame_equal(module.scored, expected)
    fresh = Classifier(build("mlp", data.schema))
    tables = runner.predict(
        fresh, datamodule=data, ckpt_path=runner.checkpoint_callback.best_model_path
    )
    pd.testing.assert_frame_equal(joined(tables), expected)
    assert slope != 1
