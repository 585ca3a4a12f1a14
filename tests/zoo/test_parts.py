import json

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import norm
from sklearn.metrics import precision_recall_curve

from datamodules.errors import InputError
from datamodules.schema import Feature
from tests.conftest import SMALL
from zoo import saving
from zoo.calibration import Platt, best_threshold
from zoo.hourly import SUMMARIES, History
from zoo.scaling import NormalScores
from zoo.trees import Nodes, Trees


@pytest.mark.parametrize("name", ["logistic", "tree", "forest", "boosting"])
def test_the_arrays_predict_as_scikit_learn_does(name, data):
    model = saving.build(name, data.schema, max_rows=3000, **SMALL.get(name, {}))
    fitted = model.fit(data.batches("train"))
    batch = next(data.batches("test"))
    rows = model.encoder(batch)[batch.valid]
    ours = (
        model.trees(rows)[:, 0] if getattr(model, "votes", False) else model.scores(rows).sigmoid()
    )
    np.testing.assert_allclose(ours.flatten(), fitted.predict_proba(rows.numpy())[:, 1], atol=1e-5)


def test_a_threshold_between_two_floats_keeps_them_apart():
    low = np.nextafter(np.float32(1), np.float32(2))
    high = np.nextafter(low, np.float32(2))
    trees, children = Trees(), np.array([1, 0, 0])
    cut, value = np.full(3, (float(low) + float(high)) / 2), np.array([[0], [1], [2]])
    trees.store([Nodes(children == 0, children, 2 * children, 0 * children, cut, value)])
    assert trees(torch.tensor([[low], [high]]))[:, 0].tolist() == [1, 2]


def test_summaries_against_pandas():
    series = pd.Series([np.nan, 2, np.nan, -3, *[np.nan] * 14, 1, 5])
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
    scores, platt = torch.randn(40_000, 1), Platt(2)
    platt.fit(platt(scores), torch.bernoulli((0.5 * scores[:, 0] - 1).sigmoid()).long())
    assert (float(platt.slope), float(platt.offset)) == pytest.approx((0.5, -1), abs=0.04)

    model, hazard = saving.build("sofa_concept", data.schema), torch.rand(40_000)
    logits = torch.stack([torch.zeros_like(hazard), hazard.expm1().log()], dim=1)
    model.calibrate(logits, torch.bernoulli(1 - (-2 * hazard).exp()).long())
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
    with pytest.raises(InputError, match="not a whole model folder"):
        saving.load(tmp_path)
    (tmp_path / "model.json").write_text(json.dumps({"format_version": saving.FORMAT_VERSION + 1}))
    with pytest.raises(InputError, match="Upgrade"):
        saving.load(tmp_path)
