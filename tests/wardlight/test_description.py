"""What a run says of its study, against pandas on the same file."""

import json
import re
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import precision_score, recall_score

import wardlight
from datamodules.table.simulator import simulate
from datamodules.table.source import TableSource
from tests.helpers import QUICK, icu
from wardlight.config.compose import configure
from wardlight.report import validation
from wardlight.scoring.characteristics import Characteristics
from wardlight.scoring.participants import Part

NAME = "Zebedee Quillfeather"


def train(table, folder, *settings):
    own = ("experiment=table", "model=logistic", "explain=none", "data.target=died")
    return wardlight.train(table, *QUICK, *own, *settings, run_dir=folder)


@pytest.fixture(scope="module")
def table():
    table = simulate(300)
    table.loc[:6, "died"] = np.nan
    table.loc[10:11, "ward"] = NAME
    return table.assign(patient_name=[f"{NAME} {number}" for number in range(300)])


@pytest.fixture(scope="module")
def plain(table, tmp_path_factory):
    return train(table, tmp_path_factory.mktemp("run"))


def test_the_flow_adds_up(plain):
    flow = plain.metrics["cohort"]["flow"]
    assert (flow["source"], flow["excluded"]) == (300, {"rows with no outcome": 7})
    assert sum(part["cases"] for part in flow["parts"].values()) == flow["eligible"] == 293
    assert flow["parts"]["test"]["classes"] == dict(plain.predictions["label"].value_counts())


def test_the_cohort_table_and_the_sample_size_equal_pandas(plain, table):
    known, metrics = table.dropna(subset="died"), plain.metrics
    is_test = known["patient_id"].isin(plain.predictions["id"])
    trained, tested = known[~is_test], known[is_test]
    rows = {row["name"]: row for row in metrics["cohort"]["table"]}
    assert rows["age"]["test"] == "{:.3g} ({:.3g} to {:.3g})".format(
        *tested["age"].quantile([0.5, 0.25, 0.75])
    )
    smokers = trained["smoker"] == "current"
    assert rows["smoker: current"]["training"] == f"{smokers.sum()} ({smokers.mean():.1%})"
    spread = np.sqrt((trained["albumin"].var(ddof=0) + tested["albumin"].var(ddof=0)) / 2)
    expected = (tested["albumin"].mean() - trained["albumin"].mean()) / spread
    assert rows["albumin"]["smd"] == pytest.approx(expected, abs=1e-5)
    missing = {row["name"]: row["test"]["cases"] for row in metrics["cohort"]["missingness"]}
    assert missing == pytest.approx(dict(tested.iloc[:, 1:7].isna().mean()))
    size = metrics["sample_size"]
    assert size["events_per_feature"] == pytest.approx(trained["died"].sum() / 6)
    assert size["parameters"] == wardlight.load(plain).model.encoder.width


def test_specificity_and_npv_equal_scikit_learns(plain):
    pair, found = plain.predictions[["label", "prediction"]].to_numpy().T, plain.metrics["test"]
    assert found["specificity"]["value"] == pytest.approx(recall_score(*pair, pos_label="0"))
    assert found["npv"]["value"] == pytest.approx(precision_score(*pair, pos_label="0"))


def test_no_name_is_in_what_gets_shared(plain):
    for file in ("metrics.json", "methods.md", "model/README.md"):
        assert "Zebedee" not in (plain.folder / file).read_text()


def test_the_methods_cite_what_was_used_and_nothing_else(plain):
    text, references = (plain.folder / "methods.md").read_text().split("## References")
    assert "we excluded 7 rows with no outcome" in text
    assert "random split" in text
    assert set(re.findall(r"\[(\d+)\]", text)) == set(re.findall(r"^(\d+)\. ", references, re.M))
    assert "TRIPOD+AI" in references
    assert "weight decay" not in references


def test_folds_by_site_account_for_patients_of_two_sites(tmp_path):
    table = simulate(240).assign(hospital=np.arange(240) % 2)
    table.loc[1:19:2, "patient_id"] = table.loc[0:18:2, "patient_id"].to_numpy()
    run = train(table, tmp_path, "data.split=hospital", "folds=2")
    flow, cause = (
        run.metrics["cohort"]["flow"],
        "cases of patients who are on both sides of data.split",
    )
    assert flow["left_out"] == {cause: 20}
    assert flow["folds"] == [{"development": 110, "test": 110, "left_out": {cause: 20}}] * 2
    assert len(run.predictions) == flow["parts"]["test"]["cases"] == 220
    assert "each of 2 folds held out whole sites" in run.report.read_text()


def test_an_external_validation_has_only_test_patients(plain, tmp_path):
    run = train(simulate(100, 1), tmp_path, f"pretrained={plain.folder}", "trainer.max_epochs=0")
    assert list(run.metrics["cohort"]["flow"]["parts"]) == ["test"]
    assert run.metrics["sample_size"] is None
    assert f"External validation of the model {plain.folder.name}" in run.report.read_text()
    assert str(plain.folder.parent) not in json.dumps(run.metrics)


@pytest.mark.parametrize(
    ("given", "sets", "design"),
    [
        ({"folds": 3}, None, "folds"),
        ({}, [1.0, 2.0], "date"),
        ({}, ["a", "b"], "site"),
        ({}, ["train", "test"], "given"),
        ({"data.path": __file__, "data.test_path": __file__}, None, "test-file"),
    ],
)
def test_each_design_has_its_words(given, sets, design):
    cohort = SimpleNamespace(sets=sets and np.array(sets))
    found = validation.describe(configure(given), cohort, "elder")
    assert found["design"] == design
    assert found["text"].endswith("fine-tuned from elder.")


def test_a_test_file_is_described_in_the_training_files_categories():
    source, table = TableSource(target="died"), simulate(200)
    others = table[table["smoker"] != "current"]
    trained, tested = (source.read(own, labelled=True) for own in (table, others))
    parts = {
        "training": Part(trained, np.arange(200)),
        "test": Part(tested, np.arange(len(others))),
    }
    rows = {row["name"]: row["test"] for row in Characteristics(parts, ()).table()}
    assert rows["smoker: current"] == "0 (0.0%)"
    assert rows["smoker: never"].startswith(f"{(others['smoker'] == 'never').sum()} (")


def test_missing_hours_by_hand():
    rows = [(stay, hour + 0.5, "heart_rate", 80) for stay in "ab" for hour in range(4)]
    rows.append(("a", 1.5, "lactate", 2))
    cohort = icu(rows, {"stay": list("ab"), "died": [0, 1]})
    found = Characteristics({"test": Part(cohort, np.arange(2))}, ["lactate"]).missingness()
    assert found == [{"name": "Lactate", "test": {"cases": 0.5, "steps": 7 / 8}}]
