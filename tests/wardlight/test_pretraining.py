"""Pretraining, and what fine-tuning makes of a general model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression

import wardlight
from datamodules.core.task import NO_LABEL
from datamodules.icu import simulator as icu
from datamodules.icu.pooling import GOES_ON, pooled, with_labels
from tests import helpers
from tests.helpers import QUICK
from wardlight.cli import main
from zoo import saving
from zoo.core.heads import SOLVER, HeadFit, frozen_rows
from zoo.core.pretext import Pretext

PLAIN = (*QUICK, "explain=none", "trainer.max_epochs=1")
ALONE = (*PLAIN, "finetune.compare=false")
BRIEF = ("trainer.max_epochs=1", "trainer.enable_progress_bar=false", "model.hidden_size=8")


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    """Stays whose outcomes follow a marker that no model has seen, and nothing else."""
    folder, (rows, stays, _) = tmp_path_factory.mktemp("marked"), icu.simulate(160, seed=4)
    rng = np.random.default_rng(0)
    marker = rng.normal(size=len(stays))
    told = marker + rng.normal(0, 0.5, len(stays))
    own = pd.DataFrame({"stay": stays["stay"], "time": rows.groupby("stay")["time"].min().values})
    rows = pd.concat([rows, own.assign(variable="marker", value=marker)])
    rows.to_csv(folder / "measurements.csv", index=False)
    stays.assign(flare=(told > 0.3) * 1, level=50 + 20 * told).to_csv(folder / "stays.csv")
    return folder


def test_a_head_is_the_ridge_regression_that_its_prior_implies(modules, monkeypatch):
    monkeypatch.setitem(SOLVER, "ftol", 1e-8)
    torch.manual_seed(0)
    data = modules["table"]
    model = saving.build("mlp", data.schema, hidden_size=8)
    torch.nn.init.zeros_(model.output.weight)
    rows = frozen_rows(model, data.batches("train"), 1)
    fit = HeadFit(model, rows, torch.zeros(model.encoder.width, dtype=torch.bool), [])
    found = fit.arrays(fit.fit(rows, hold=3))["output.weight"][0]
    spread = float(fit.arrays(torch.ones(len(fit.fit(rows, 3))))["output.weight"][0, 0])
    # One standard deviation of the prior moves the scores by about one.
    assert spread * rows.states.var(0).sum().sqrt() == pytest.approx(1, rel=0.3)
    peer = LogisticRegression(C=spread**2 / 3, tol=1e-8).fit(rows.states, rows.labels)
    np.testing.assert_allclose(found, peer.coef_[0], atol=0.03 * np.abs(peer.coef_).max())


def test_fitting_a_head_leaves_the_concepts_as_they_were(trained, data, batch):
    model = trained("sofa_concept")
    rows = frozen_rows(model, data.batches("train"), 8)
    fit = HeadFit(model, rows, torch.zeros(model.encoder.width, dtype=torch.bool), [])
    after = torch.func.functional_call(model, fit.arrays(fit.fit(rows, 0.1)), (batch,))
    assert torch.equal(after.concepts, model(batch).concepts)
    assert not torch.allclose(after.logits, model(batch).logits, atol=0.01)


def test_a_variable_that_the_weights_never_saw_is_learnt_and_the_gain_reported(marked, tmp_path):
    data = {"path": marked, "target": "flare", "at": 6, "test_share": 0.4}
    run = wardlight.train(*PLAIN, pretrained="icu-base", data=data, run_dir=tmp_path / "first")
    compared = run.metrics["pretrained"]["compared"]
    assert list(compared) == ["fine_tuned", "untouched", "from_scratch", "boosting"]
    assert compared["fine_tuned"]["value"] == run.metrics["test"]["auroc"]["value"] > 0.8
    assert compared["untouched"]["gain"]["low"] > 0
    assert "The pretrained weights, untouched" in run.report.read_text()

    untouched = wardlight.load("icu-base").predict(marked).query("hour == 5").set_index("id")
    tested = run.predictions.set_index("id")["label"]
    ranks = untouched.loc[tested.index, "p_death"].rank()
    auroc = 0.5 + ranks.groupby(tested).mean().diff().iloc[1] / len(ranks)
    assert compared["untouched"]["value"] == pytest.approx(auroc)

    again = wardlight.train(*ALONE, "data.at=null", pretrained=run, run_dir=tmp_path / "again")
    assert "starts from that for flare" in again.metrics["pretrained"]["notes"][1]


def test_a_number_is_learnt_from_weights_that_knew_only_classes(marked, tmp_path):
    data = {"path": marked, "target": "level", "at": 6, "test_share": 0.4}
    run = wardlight.train(*ALONE, pretrained="icu-base", data=data, run_dir=tmp_path)
    assert run.metrics["test"]["r2"]["value"] > 0.5


def test_sepsis_is_answered_by_the_head_for_sepsis(data):
    model = wardlight.load("icu-base").model
    model.turn_to(data.schema.task)
    assert model.task.outcome == "death in hospital"
    model.turn_to(replace(data.schema.task, outcome="SepsisOnset", classes=("0", "1")))
    assert model.task.outcome.startswith("sepsis")
    head = model.heads[model.pretrained_on.index(model.task.outcome)]
    assert torch.equal(model.output.weight[0], head[:-2])


def test_a_concept_model_starts_from_the_general_one(tmp_path):
    more = ("pretrained=icu-base", "model=sofa_concept")
    run = wardlight.train(*ALONE, *more, "data.batch_size=8", run_dir=tmp_path)
    old, new = (wardlight.load(m).model.recurrent.lstm.weight_hh_l0 for m in ("icu-base", run))
    assert 0 < (new - old).abs().max() < 0.1 < old.abs().max()
    assert run.predictions["sofa_renal"].notna().all()


def test_sources_are_pooled_by_name_and_each_keeps_its_own_labels():
    first = helpers.icu(
        [(s, t, "map", 70 + s) for s in (1, 2) for t in (0.5, 1.5)],
        {"stay": [1, 2], "died": [0, 1]},
    )
    rows = [(s, t + 0.5, "lactate", s) for s, n in ((3, 2), (4, 26)) for t in range(n)]
    second = helpers.icu(rows, {"stay": [3, 4], "death_time": None})
    cohort, outcomes = pooled(with_labels([first, replace(second, labels=None)]), first.layout.task)
    assert outcomes == ["death in hospital", GOES_ON]
    np.testing.assert_equal(helpers.column(cohort, "map")[:5], [71, 71, 72, 72, np.nan])
    np.testing.assert_equal(helpers.column(cohort, "lactate")[3:7], [np.nan, 3, 3, 4])
    assert cohort.labels[:, 0].tolist() == [0, 0, 1, 1] + [NO_LABEL] * 28
    assert cohort.labels[:, 1].tolist() == [NO_LABEL] * 4 + [0, 0, 1, 1] + [0] * 24


def test_a_forecast_is_of_the_next_day_alone(data):
    model, variables = saving.build("multitask", data.schema), len(data.schema.series)
    module = Pretext(model, torch.zeros((1, 1)), torch.ones((1, 1)), 0.01, 0)
    series = torch.full((1, 40, variables), torch.nan)
    series[0, 30, 0] = data.schema.series[0].knots[-2]
    coming, will = module.future(series, torch.arange(40))
    assert will[0, :, 0].nonzero()[:, 0].tolist() == list(range(6, 30))
    assert coming[0, 6:30, :, 0] == pytest.approx(float(module.scores(series)[0, 30, 0]), abs=1e-5)


def test_users_pretrain_on_sources_with_and_without_labels(tables, marked, tmp_path):
    out = tmp_path / "base"
    given = ["pretrain", marked, "labels=false", tables, *BRIEF, "--out", out]
    assert main(list(map(str, given))) == 0
    model = wardlight.load(out)
    assert set(model.model.pretrained_on) == {"death in hospital within 24 h", GOES_ON}
    assert "marker" in [feature.name for feature in model.model.schema.series]
    assert model.predict(tables)["p_death"].between(0, 1).all()
    for seen in (tables, marked):
        with pytest.raises(wardlight.InputError, match="was trained on"):
            wardlight.train(*PLAIN, pretrained=out, data={"path": seen})


def test_a_model_without_labels_predicts_only_once_it_is_fine_tuned(tables, tmp_path):
    out = wardlight.pretrain(tables, "labels=false", *BRIEF, out=tmp_path / "base")
    with pytest.raises(wardlight.InputError, match="without labels"):
        wardlight.load(out)
    with pytest.raises(wardlight.InputError, match="without labels"):
        wardlight.train(*PLAIN, "trainer.max_epochs=0", pretrained=out)
    run = wardlight.train(*ALONE, pretrained=out, run_dir=tmp_path / "b")
    assert "A new head" in run.metrics["pretrained"]["notes"][1]
