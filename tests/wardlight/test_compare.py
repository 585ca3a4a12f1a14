"""Comparing run folders with each other and with existing scores."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.metrics import brier_score_loss, roc_auc_score

import wardlight
from datamodules.table import simulator
from tests.helpers import QUICK
from wardlight import InputError
from wardlight.cli import main
from wardlight.comparison.cases import FILE

TABLE = (*QUICK, "experiment=table", "explainer.latent_cases=0", "explain=none", "model=logistic")
EXPLAINED = ("explain=[occlusion]", "explainer.cases=12")


@pytest.fixture(scope="module")
def table():
    table = simulator.simulate(400)
    return table.assign(points=(table["creatinine"] > 1.5) * 3 + table["age"] // 20)


@pytest.fixture(scope="module")
def runs(table, tmp_path_factory):
    """Two models of death, neither of which reads the column `points`."""
    root = tmp_path_factory.mktemp("compare")
    table.to_csv(root / "table.csv", index=False)
    common = (*TABLE, *EXPLAINED, "data.target=died", f"data.path={root / 'table.csv'}")
    return [
        wardlight.train(*common, "data.drop=[points]", run_dir=root / "linear"),
        wardlight.train(*common, "data.drop=[points,ward]", "model=tree", run_dir=root / "tree"),
    ]


def altered(run, folder, config=(), predictions=None, cases=None):
    """A copy of a run, as other settings or other data would have left it."""
    shutil.copytree(run, folder)
    saved = yaml.safe_load((folder / "config.yaml").read_text())
    (folder / "config.yaml").write_text(yaml.safe_dump(saved | dict(config)))
    for name, change in (("predictions.parquet", predictions), (FILE, cases)):
        if change:
            change(pd.read_parquet(folder / name)).to_parquet(folder / name)
    if cases:
        (folder / "checkpoints/data.txt").write_text("other data")
    return folder


def auroc(rows, score):
    return roc_auc_score(rows["label"] == "1", score)


def test_the_command_writes_scores_that_are_each_runs_own(runs, table, tmp_path, capsys):
    out, hostile = tmp_path / "out", f"<b>50%_={runs[1].folder}"
    assert main(["compare", str(runs[0].folder), hostile, "points", "--out", str(out)]) == 0
    assert "Difference from linear" in capsys.readouterr().out
    found = pd.read_csv(out / "comparison.csv").set_index(["run", "metric"])
    for name, run in zip(("linear", "<b>50%_"), runs, strict=True):
        for metric in ("auroc", "auprc", "f1", "brier", "calibration_error"):
            row = found.loc[name, metric][list(own := run.metrics["test"][metric])]
            assert row.tolist() == pytest.approx(pd.Series(own, dtype=float).tolist(), nan_ok=True)
    first, second = (auroc(run.predictions, run.predictions["p_1"]) for run in runs)
    assert found.loc["<b>50%_", "auroc"]["difference"] == pytest.approx(second - first)

    rows = runs[0].predictions.join(table.set_index("patient_id"), on="id")
    assert list(found.loc["points"].index) == ["auroc", "auprc"]
    assert found.loc["points", "auroc"]["value"] == pytest.approx(auroc(rows, rows["points"]))
    groups = pd.read_csv(out / "subgroups.csv").set_index(["group", "run"])
    old = rows.query("65 <= age < 80")
    assert groups.loc["65 to under 80", "linear"]["value"] == pytest.approx(auroc(old, old["p_1"]))
    shares = pd.read_csv(out / "importance.csv")
    assert set(shares.drop_duplicates("run")["feature"].str.lower()) <= {"creatinine", "age"}
    report = (out / "report.html").read_text()
    assert "Rank correlation" in report and "<b>50" not in report
    assert r"\textless{}b\textgreater{}50\%\_" in (out / "comparison.tex").read_text()
    assert main(["compare", str(runs[0].folder), "age", "--out", str(out)]) == 2


def test_runs_that_differ_in_seed_are_pooled(runs, tmp_path):
    worse = altered(runs[0], tmp_path / "b", {"seed": 1}, lambda _: runs[1].predictions)
    result = wardlight.compare(runs[0], runs[1], worse)
    both = [run.metrics["test"]["auroc"]["value"] for run in runs]
    pooled, single = result.headline.to_dict("records")
    assert (pooled["seeds"], single["seeds"]) == (2, 1)
    assert pooled["value"] == pytest.approx(np.mean(both))
    assert pooled["seed_sd"] == pytest.approx(np.std(both, ddof=1))
    assert "over 2 seeds" in result._repr_html_()
    assert len(result.plot().axes[0].lines) == 3 + 1
    assert wardlight.compare(runs[0], runs[0]).headline["difference"].iloc[1] == 0


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"predictions": lambda own: own[3:]}, "other patients. Of 80 and 77 test cases"),
        ({"predictions": lambda own: own.assign(label="1")}, "outcomes differ"),
        ({"cases": lambda own: own[::-1].assign(id=own["id"].array)}, "they are other patients"),
    ],
)
def test_other_patients_are_refused(runs, tmp_path, change, reason):
    with pytest.raises(InputError, match=reason):
        wardlight.compare(runs[0], altered(runs[1], tmp_path / "other", **change))


def test_another_unit_does_not_make_other_patients(runs, tmp_path):
    def converted(own):
        return own.assign(**{name: 88.4 * own[name] for name in own.filter(like="number:")})

    assert not wardlight.compare(runs[0], altered(runs[1], tmp_path / "a", cases=converted)).notes


def test_folders_that_kept_no_cases_compare_with_or_without_their_data(runs, tmp_path):
    expected, folders = wardlight.compare(*runs), []
    for run in runs:
        folders.append(altered(run, tmp_path / run.folder.name))
        (folders[-1] / FILE).unlink()
    pd.testing.assert_frame_equal(wardlight.compare(*folders).subgroups, expected.subgroups)
    for folder in folders:
        file = folder / "config.yaml"
        file.write_text(file.read_text().replace("table.csv", "gone.csv"))
    pd.testing.assert_frame_equal(wardlight.compare(*folders).table, expected.table)
    metrics = runs[0].metrics
    metrics["cohort"]["test_patients"] -= 1
    (folders[0] / "metrics.json").write_text(json.dumps(metrics))
    assert wardlight.compare(*folders).table["difference_low"].isna().all()


def test_a_probability_in_a_file_is_scored_where_all_sides_have_one(runs, table, tmp_path):
    scores = pd.DataFrame({"Nr": table["patient_id"].str.upper(), "alive": 1 - table["points"] / 9})
    scores.loc[::7, "alive"] = np.nan
    scores.to_csv(file := tmp_path / "scores.csv", index=False, sep=";", decimal=",")
    result = wardlight.compare(runs[0], f"{file}:alive")
    found = result.table.set_index(["run", "metric"])["value"]
    rows = runs[0].predictions.join(scores.set_index(table["patient_id"]), on="id").dropna()
    assert found["linear", "auroc"] == pytest.approx(auroc(rows, rows["p_1"]))
    brier = brier_score_loss(rows["label"] == "1", 1 - rows["alive"])
    assert found["alive", "brier"] == pytest.approx(brier) and ("alive", "f1") not in found
    assert f"{len(rows)} of 80" in repr(result) and "in reverse" in repr(result)
    with pytest.raises(InputError, match="is there twice"):
        wardlight.compare(runs[0], table.set_index("patient_id")["points"].repeat(2))
    with pytest.raises(InputError, match="may stand for a missing score"):
        wardlight.compare(runs[0], table.set_index("patient_id")["points"].replace(2, -1))


def test_sofa_is_the_total_that_the_sofa_command_gives(run, tables):
    rows = run.predictions.merge(wardlight.sofa(tables), on=["id", "hour"])
    found = wardlight.compare("sofa", run).headline["value"].tolist()
    expected = roc_auc_score(rows["label"] == "death", rows["total"])
    assert found == pytest.approx([expected, run.metrics["test"]["auroc"]["value"]])


def test_a_number_and_a_survival_time_compare_with_a_score(runs, table, tmp_path):
    rng = np.random.default_rng(0)
    table = table.assign(days=rng.exponential(100 / (1 + table["points"]) ** 2))
    number = wardlight.train(table, *TABLE, "data.target=days", run_dir=tmp_path / "number")
    timed = ("data.target=died", "data.target_time=days", "data.keep=[points]")
    survival = wardlight.train(table, *TABLE, *timed, run_dir=tmp_path / "survival")
    by_id = table.set_index("patient_id")

    result, rows = wardlight.compare(number, "points"), number.predictions.join(by_id, on="id")
    median = json.loads((number.folder / "model/model.json").read_text())["schema"]["task"]
    is_above = rows["days"] > np.median(median["distribution"]["knots"])
    expected = [roc_auc_score(is_above, own) for own in (rows["prediction"], -rows["points"])]
    assert result.headline["value"].tolist() == pytest.approx(expected)
    assert len(result.plot().axes) == 3

    result, rows = wardlight.compare(survival, "points"), survival.predictions.join(by_id, on="id")
    time, event, points = (rows[name].to_numpy() for name in ("time", "label", "points"))
    is_earlier = (time[:, None] < time) & (event[:, None] == 1)
    concordance = (np.sign(points[:, None] - points) / 2 + 0.5)[is_earlier].mean()
    assert result.headline["value"].iloc[1] == pytest.approx(concordance)
    assert "integrated_brier" not in set(result.table.query("run == 'points'")["metric"])
    assert len(result.plot().axes) == 4
    with pytest.raises(InputError, match="one predicts died, and the other days"):
        wardlight.compare(runs[0], number)
