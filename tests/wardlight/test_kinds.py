"""Whole runs on tables and event logs, and the grid search."""

import json

import numpy as np
import pandas as pd
import pytest

import wardlight
from datamodules.events import simulator as events
from datamodules.table import simulator as tables
from tests.helpers import QUICK, command, write_xes

TABLE = (*QUICK, "experiment=table", "data.target=died", "explain=none")


@pytest.fixture
def table_file(tmp_path):
    tables.simulate(600).to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv"


def test_a_table_model_matches_columns_by_name(table_file, tmp_path):
    settings = (
        "model=tree",
        "explain=[shap,lime]",
        "explainer.cases=12",
        "data.units.creatinine=mg/dL",
    )
    run = wardlight.train(*TABLE, *settings, f"data.path={table_file}", run_dir=tmp_path / "run")
    assert list(run.predictions) == ["id", "fold", "label", "prediction", "p_0", "p_1"]
    report = run.report.read_text()
    for words in ("Decision path", "The whole tree", "Anchor rule", "mg/dL", "submodular pick"):
        assert words in report

    model, table = wardlight.load(run), pd.read_csv(table_file).drop(columns="died")
    other = table.assign(extra=1, smoker=table["smoker"].str.upper()).iloc[::-1, ::-1]
    found = run.predictions[["id"]].merge(model.predict(other.rename(columns=str.title)))
    np.testing.assert_allclose(found["p_1"], run.predictions["p_1"], atol=1e-6)
    assert model.explain(table.head(1), out=tmp_path / "one").sentences()
    assert "Decision path" in (tmp_path / "one/report.html").read_text()
    with pytest.raises(wardlight.InputError, match="lacks the model's column 'sodium'"):
        model.predict(table.drop(columns="sodium"))


def test_shuffled_outcomes_stay_at_chance_with_smote_and_selection(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(400, 8)), columns=list("abcdefgh"))
    table.assign(died=rng.permutation(400) < 80).to_csv(tmp_path / "noise.csv", index=False)
    steps = {"path": tmp_path / "noise.csv", "smote": True, "select": True}
    run = wardlight.train(*TABLE, "model.trees=30", data=steps, folds=4, run_dir=tmp_path / "run")
    auroc = run.metrics["test"]["auroc"]
    assert auroc["low"] < 0.5 < auroc["high"]
    assert set(run.metrics["selection"]) == set("abcdefgh")
    assert run.predictions["p_1"].mean() == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize("model", ["logistic", "mlp"])
def test_probabilities_stay_calibrated_after_smote(model, tmp_path):
    steps = {"simulated_cases": 4000, "smote": True}
    run = wardlight.train(*TABLE, model=model, data=steps, run_dir=tmp_path)
    assert run.predictions["p_1"].mean() == pytest.approx(
        (run.predictions["label"] == "1").mean(), abs=0.03
    )


@pytest.mark.parametrize(
    "settings", ["model=lstm", "model=tree", "model=logistic data.positions=5"]
)
def test_a_log_model_predicts_a_single_new_case(settings, tmp_path):
    log = events.simulate(150)
    log["case:grade"] = log["case:complication"].where(log["case:age"] < 70, "old")
    file = write_xes(tmp_path / "log.xes", log.drop(columns="case:complication"))
    data = {"path": file, "target": "grade", "keep": ["age"], "trust": ["grade"]}
    few = {"cases": 3, "latent_cases": 0}
    run = wardlight.train(
        *QUICK,
        *settings.split(),
        experiment="event_log",
        data=data,
        explainer=few,
        run_dir=tmp_path / "run",
    )
    expected = run.predictions.iloc[0]
    case = log[log["case:concept:name"] == expected["id"]].drop(columns="case:grade")
    assert wardlight.load(run).predict(case)["p_old"].item() == pytest.approx(
        expected["p_old"], abs=1e-5
    )
    if settings == "model=lstm":
        probe = json.loads((run.fold(0) / "probe.json").read_text())
        wrong = run.predictions.query("label != prediction")["id"]
        assert sorted(mistake["id"] for mistake in probe["mistakes"]) == wrong.tolist()
        assert probe["sizes"] == max(probe["grid"], key=lambda g: g["trustworthiness"])["sizes"]
        assert probe["trustworthiness"] > 0.8
        nearest = {near["id"] for mistake in probe["mistakes"] for near in mistake["nearest"]}
        assert not nearest & set(run.predictions["id"])


def test_a_log_and_its_probe_on_two_processes(tmp_path):
    settings = ("experiment=event_log", "explainer.cases=3", "trainer.devices=2")
    done = command(*QUICK, *settings, "data.simulated_cases=150", f"run_dir={tmp_path}")
    assert (done.returncode, done.stderr) == (0, "")
    assert wardlight.Run(tmp_path).predictions["id"].is_unique
    assert "The autoencoder probe" in (tmp_path / "report.html").read_text()


def test_a_search_tests_only_each_folds_own_winner(table_file, tmp_path):
    grid = ("model=tree", "model.min_leaf=400,10", "folds=2")
    run = wardlight.train("-m", *TABLE, *grid, f"data.path={table_file}", run_dir=tmp_path / "run")
    table = pd.read_csv(run.folder / "search.csv")
    assert table.query("winner")["model.min_leaf"].tolist() == [10, 10, 10]
    assert not list((run.folder / "search").rglob("predictions.parquet"))
    alone = wardlight.train(config=run.folder / "config.yaml", run_dir=tmp_path / "alone")
    assert alone.metrics == run.metrics
