import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

import wardlight
from datamodules.icu.catalogue import ORGANS
from tests.helpers import KINDS, QUICK, ROOT, command, write_physionet2012
from tests.icu_files import write_meds, write_mimic, write_physionet2019
from wardlight.cli import main
from wardlight.config.compose import options
from zoo.saving import architecture

PLAIN = (*QUICK, "explain=none")
CONCEPTS = [f"{kind}_{organ}" for kind in ("sofa", "contribution") for organ in ORGANS]


def weights(folder):
    return (folder / "model/weights.safetensors").read_bytes()


def test_the_run_folder(run):
    table, metrics = run.predictions, run.metrics
    assert list(table) == [
        "id",
        "hour",
        "fold",
        "label",
        "prediction",
        "p_survival",
        "p_death",
        *CONCEPTS,
        "contribution_other",
        "contribution_base",
    ]
    log_odds = table.filter(like="contribution_").sum(axis=1)
    np.testing.assert_allclose(1 / (1 + np.exp(-log_odds)), table["p_death"], atol=1e-6)
    assert "not the effect of a treatment" in run.report.read_text()
    auroc = metrics["test"]["auroc"]
    assert auroc["low"] < auroc["value"] < auroc["high"]
    assert auroc["value"] == pytest.approx(
        roc_auc_score(table["label"] == "death", table["p_death"])
    )
    assert list(metrics["checks"]) == ["ig", "shap", "lime", "lrp", "occlusion"]
    assert [m for m, c in metrics["checks"].items() if "seed_agreement" in c] == ["shap", "lime"]
    attributions = pd.read_parquet(run.folder / "attributions.parquet")
    assert ",".join(attributions).startswith("id,method,class,feature,step,value,attribution,scale")
    assert attributions["id"].nunique() == 10
    assert set(attributions["id"]) <= set(table["id"])
    assert run.folder.stat().st_mode & 0o077 == 0
    assert (run.folder / ".gitignore").read_text() == "*\n"
    assert torch.load(run.folder / "checkpoints/fold-0.ckpt", weights_only=True)["epoch"] == 1
    for file in (run.folder / "model").iterdir():
        assert b"sim1-" not in file.read_bytes()
        assert str(run.folder.parent).encode() not in file.read_bytes()


def test_a_run_is_never_overwritten(run):
    with pytest.raises(wardlight.InputError, match="in use"):
        wardlight.train(*PLAIN, run_dir=run.folder)


def test_the_saved_config_and_seed_give_the_same_run(run, tmp_path):
    again = wardlight.train(config=run.folder / "config.yaml", run_dir=tmp_path / "again")
    assert weights(again.folder) == weights(run.folder)
    assert again.metrics == run.metrics
    saved = {"config": run.folder / "config.yaml", "explain": "none", "data": {"split_seed": 0}}
    other = wardlight.train(seed=1, run_dir=tmp_path / "other", **saved)
    assert other.predictions["id"].equals(run.predictions["id"])
    assert weights(other.folder) != weights(run.folder)


def test_predict_needs_no_labels_and_repeats_the_run(run, tables, tmp_path, capsys):
    stays = pd.read_csv(tables / "stays.csv").drop(columns="death_time")
    stays.to_csv(tmp_path / "stays.csv")
    arguments = ["predict", str(run.folder / "model"), str(tables / "measurements.csv")]
    arguments += [f"data.stays={tmp_path / 'stays.csv'}", "--out", str(tmp_path / "p.csv")]
    assert main(arguments) == 0
    expected = run.predictions.drop(columns=["fold", "label"])
    found = expected[["id", "hour"]].merge(pd.read_csv(tmp_path / "p.csv"))
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-5)
    assert main(arguments) == 2
    assert "nothing is overwritten" in capsys.readouterr().err


def test_explain_from_the_command_line(run, tables, tmp_path, capsys):
    common = ["explain", str(run.folder), str(tables), "explain=ig", "--out", str(tmp_path / "e")]
    assert main([*common, "--case", "nobody"]) == 2
    assert main([*common, "--case", "sim1-00007", "--hour", "30", "--since", "20"]) == 0
    assert "the estimated risk by" in capsys.readouterr().out
    assert "At hour 20 it was" in (tmp_path / "e/report.html").read_text()


def test_folds_predict_each_patient_once_with_a_model_that_never_saw_them(tables, tmp_path):
    run = wardlight.train(*QUICK, f"data.path={tables}", folds=2, run_dir=tmp_path)
    table = run.predictions
    assert (table["hour"] == 0).sum() == table["id"].nunique() == 120
    for fold, rows in table.groupby("fold"):
        own = rows[["id", "hour"]].merge(wardlight.load(run.fold(fold)).predict(tables))
        np.testing.assert_allclose(own["p_death"], rows["p_death"], atol=1e-5)
    assert weights(run.folder) == weights(run.fold(2)) != weights(run.fold(1))


def test_a_test_path_is_the_whole_test_set(tmp_path):
    first = write_physionet2012(tmp_path / "first")
    second = write_physionet2012(tmp_path / "second", "b", 9, packed=True, first_id=200000)
    data = {"path": first, "test_path": second}
    run = wardlight.train(*PLAIN, experiment="physionet2012", data=data, run_dir=tmp_path / "run")
    assert run.predictions["id"].unique().tolist() == [str(200000 + i) for i in range(9)]
    report = run.report.read_text()
    for words in ("death in hospital", "for 48 h", "after hour 23", "Liver: not assessable"):
        assert words in report
    assert len(wardlight.load(run).predict(first / "set-a/100001.txt")) == 48


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("model", options("model"))
def test_every_pair_runs_with_its_defaults_or_is_refused(kind, model, tmp_path):
    grids = ("cnn", "protopnet", "classifier_explainer")
    suits = {
        "bilstm": KINDS[1:2],
        "lstm": KINDS[:2],
        "sofa_concept": ["icu"],
        "organ_additive": ["icu"],
    }
    suits |= dict.fromkeys(grids, KINDS[3:])
    suits |= dict.fromkeys(("mlp", "logistic", "tree", "forest", "boosting"), KINDS[:3])
    settings = [*QUICK, f"experiment={kind}", f"model={model}", f"run_dir={tmp_path}"]
    settings += ["explainer.cases=2", "explainer.probe=false", "explainer.latent_cases=0"]
    settings += ["model.trees=20"] * (model in ("forest", "boosting", "organ_boosting"))
    settings += ["explainer.activation_maximization.steps=3"]
    if model == "cox" and kind in architecture(model).kinds:
        with pytest.raises(wardlight.InputError, match="needs a survival time"):
            wardlight.train(*settings)
        return
    if kind not in suits.get(model, architecture(model).kinds):
        with pytest.raises(wardlight.InputError, match="Choose another model"):
            wardlight.train(*settings)
        return
    checks = wardlight.train(*settings).metrics["checks"]
    assert checks
    assert all(c.get("completeness_error", {"max": 0})["max"] <= 0.01 for c in checks.values())


@pytest.mark.parametrize(
    ("settings", "write", "words"),
    [
        ("experiment=mimic4", write_mimic, "They are targets only"),
        ("experiment=physionet2019", write_physionet2019, "Challenge utility"),
        ("data.mapping=mimic4", write_meds, "tested on 3 stays that"),
    ],
)
def test_each_icu_source_trains_predicts_and_gives_sofa(settings, write, words, tmp_path):
    folder = write(tmp_path / "data")
    run = wardlight.train(*QUICK, settings, data={"path": folder}, run_dir=tmp_path / "run")
    assert words in run.report.read_text()
    assert ("no death within 24 h</b>" in run.report.read_text()) == (
        "physionet2019" not in settings
    )
    expected = run.predictions.drop(columns=["fold", "label"])
    found = expected[["id", "hour"]].merge(wardlight.load(run).predict(folder))
    pd.testing.assert_frame_equal(found, expected, atol=1e-5)
    assert main(["sofa", str(folder), settings, "--out", str(tmp_path / "sofa.csv")]) == 0
    assert list(pd.read_csv(tmp_path / "sofa.csv")) == ["id", "hour", "end_time", *ORGANS, "total"]


def test_every_experiment_is_listed(capsys):
    assert main(["list"]) == 0
    listed = capsys.readouterr().out
    assert all(name in listed for name in (*options("experiment"), *options("model"), "occlusion"))


def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(tables, tmp_path):
    data = shutil.copytree(tables, tmp_path / "data")
    settings = [*PLAIN, f"data.path={data}", "folds=2", "trainer.max_epochs=12"]
    broken = tmp_path / "broken"
    with subprocess.Popen(
        [sys.executable, "train.py", *settings, f"run_dir={broken}"], cwd=ROOT
    ) as job:
        while not (broken / "checkpoints/fold-1.ckpt").exists() and job.poll() is None:
            time.sleep(0.01)
        job.kill()
    assert not (broken / "folds/1/model").exists()
    finished = (broken / "folds/0/predictions.parquet").stat().st_mtime_ns

    (data / "stays.csv").write_text(
        (tables / "stays.csv").read_text().replace(",male", ",female", 1)
    )
    with pytest.raises(wardlight.InputError, match="data has changed"):
        wardlight.train(resume=broken)
    shutil.copy(tables / "stays.csv", data)

    resumed, whole = (
        wardlight.train(resume=broken),
        wardlight.train(*settings, run_dir=tmp_path / "w"),
    )
    assert (broken / "folds/0/predictions.parquet").stat().st_mtime_ns == finished
    assert weights(resumed.fold(1)) == weights(whole.fold(1))
    assert resumed.metrics == whole.metrics


@pytest.mark.parametrize("model", ["sofa_concept", "logistic"])
def test_two_processes_predict_each_patient_once(model, tables, tmp_path):
    done = command(
        *QUICK, f"data.path={tables}", f"model={model}", "trainer.devices=2", f"run_dir={tmp_path}"
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("Report:") == 1
    run = wardlight.Run(tmp_path)
    table = run.predictions
    assert (table["hour"] == 0).sum() == table["id"].nunique() == 24
    alone = table[["id", "hour"]].merge(wardlight.load(run).predict(tables))
    expected = roc_auc_score(table["label"] == "death", alone["p_death"])
    assert run.metrics["test"]["auroc"]["value"] == pytest.approx(expected, abs=1e-5)


def test_loader_workers_change_nothing_and_need_no_guard_in_a_script(tables, tmp_path):
    settings = [*PLAIN, f"data.path={tables}"]
    script = tmp_path / "study.py"
    script.write_text(f"import wardlight; wardlight.train(*{settings}, 'data.workers=2')")
    done = command(module=[script], cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)})
    assert (done.returncode, done.stderr) == (0, "")
    (folder,) = tmp_path.glob("runs/*")
    assert weights(folder) == weights(wardlight.train(*settings, run_dir=tmp_path / "alone").folder)


def test_markup_in_a_file_stays_text_in_the_report(run, tables, tmp_path):
    name = "<script>alert(1)</script> $x^$"
    rows = pd.read_csv(tables / "measurements.csv").query("stay == 'sim1-00002'").assign(stay=name)
    wardlight.load(run).explain(rows, methods=["ig"], out=tmp_path)
    report = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in report
    assert "<script" not in report
    assert "http" not in report.replace("http-equiv", "").split("base64")[0]


def test_physionet2012_at_full_size(real_data, tmp_path):
    run = wardlight.train(
        "experiment=physionet2012",
        "explain=[ig,shap,occlusion,lrp]",
        "explainer.cases=32",
        data={"path": real_data / "physionet2012"},
        run_dir=tmp_path,
    )
    metrics = run.metrics
    assert metrics["cohort"]["classes"] == {"survival": 6878, "death": 1122}
    assert metrics["test"]["auroc"]["low"] > 0.8
    assert all(checks["beats_random"] for checks in metrics["checks"].values())
    for organ in metrics["concepts"]["organs"].values():
        assert organ["rmse_first_day"] < organ["persistence_rmse_first_day"]
    # No target holds the forecasts after hour 23 in place, so see that they do not drift.
    means = run.predictions.groupby("hour")[CONCEPTS[:6]].mean()
    assert (means.loc[47] - means.loc[23]).abs().max() < 0.25
