import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import wardlight
from datamodules.core.collate import Collator
from datamodules.core.errors import InputError
from datamodules.core.fitting import fit_schema
from datamodules.core.seen import Seen
from datamodules.core.task import GridTask
from datamodules.events import simulator as events
from datamodules.events.source import EventSource
from datamodules.icu import simulator as icu
from datamodules.table import simulator as table
from datamodules.table.source import TableSource
from tests.helpers import PAIRS, QUICK, ROOT, command
from wardlight.cli import main
from wardlight.config.compose import configure
from wardlight.inference.pretrained import WEIGHTS, shipped
from wardlight.run import sources
from wardlight.run.folds import Fold
from zoo import saving
from zoo.core.estimator import Estimator
from zoo.core.transfer import merged_schema, same_classes, transfer
from zoo.layers.gases import VALID_HOURS

PLAIN = (*QUICK, "explain=none")
NETWORKS = [pair for pair in PAIRS if not issubclass(saving.architecture(pair[1]), Estimator)]


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    """Another hospital: no GCS, a variable of its own, and a longer horizon in some tests."""
    folder, (rows, stays, _) = tmp_path_factory.mktemp("elsewhere"), icu.simulate(120, seed=2)
    own = rows.query("variable == 'map'").assign(variable="perfusion")
    pd.concat([rows.query("variable != 'gcs'"), own]).to_csv(folder / "measurements.csv")
    stays.to_csv(folder / "stays.csv")
    return folder


def without_some(schema):
    """The schema of a hospital that has fewer features and categories."""

    def fewer(features):
        # The blood gases also enter by SOFA's own rule, which has no weight to start from zero.
        others = [f for f in features[1:] if f.name not in VALID_HOURS]
        kept = [f for f in features if len(features) < 3 or f is not others[0]]
        return tuple(
            replace(f, categories=f.categories[1:], ranks=f.ranks[1:], typical=0.0)
            if f.categories
            else f
            for f in kept
        )

    return replace(schema, static=fewer(schema.static), series=fewer(schema.series))


@pytest.mark.parametrize(("kind", "name"), NETWORKS)
def test_new_features_and_categories_change_nothing_at_first(kind, name, modules):
    data = modules[kind]
    cohort, cases = data.collators["test"].cohort, data.cases["test"][:8]
    torch.manual_seed(0)
    old = saving.build(
        name, data.schema if isinstance(data.schema.task, GridTask) else without_some(data.schema)
    )
    reversed_ = replace(data.schema, static=data.schema.static[::-1])
    new = saving.build(name, merged_schema(old.schema, reversed_))
    assert "The head is kept" in transfer(old, new).note
    assert new.encoder.width > old.encoder.width or isinstance(data.schema.task, GridTask)
    before, after = (m.eval()(Collator(cohort, m.schema)[cases]).logits for m in (old, new))
    torch.testing.assert_close(after, before, atol=1e-5, rtol=0)


def test_a_head_matches_by_class_name_or_is_new(modules):
    schema = modules["table"].schema

    def model(*classes, outcome="grade"):
        task = replace(schema.task, outcome=outcome, classes=classes)
        return saving.build("mlp", replace(schema, task=task))

    old, new = model("a", "b", "c"), model("b", "d", "a", "e")
    assert "classes b, a" in transfer(old, new).note
    assert torch.equal(new.output.weight[[0, 2]], old.output.weight[[1, 0]])
    new = model("0", "1")
    assert "A new head" in transfer(old, new).note
    assert torch.equal(new.hidden.layers[1].weight, old.hidden.layers[1].weight)
    old, new = new, model("0", "1", outcome="stroke")
    start = transfer(old, new)
    assert (start.has_head, start.same_outcome) == (True, False)
    assert torch.equal(new.output.weight, old.output.weight)


@pytest.mark.parametrize("freeze", ["encoder", "gradual"])
def test_fine_tuning_says_what_it_kept_and_freezes_what_is_asked(
    freeze, run, elsewhere, tmp_path, capsys
):
    origin = run.folder if freeze == "encoder" else run.folder / "checkpoints/fold-0.ckpt"
    settings = {"pretrained": origin, "data": {"path": elsewhere}, "finetune": {"freeze": freeze}}
    tuned = wardlight.train(*PLAIN, "finetune.compare=false", **settings, run_dir=tmp_path)
    printed = capsys.readouterr().out
    for words in (
        "from zero: 1 features (perfusion)",
        "not measured: 1 features (gcs)",
        "head is kept",
    ):
        assert words in printed
    before, after = (load_file(each.folder / "model/weights.safetensors") for each in (run, tuned))
    key = "recurrent.lstm.weight_hh_l0"
    assert torch.equal(before[key], after[key]) == (freeze == "encoder")
    assert (before[key] - after[key]).abs().max() < 0.05
    assert not torch.equal(before["shared.weight"], after["shared.weight"])
    knots = [{f.name: f.knots for f in wardlight.load(r).model.schema.series} for r in (run, tuned)]
    assert knots[0]["creatinine"] == knots[1]["creatinine"]
    assert tuned.predictions["sofa_cns"].isna().all()
    assert str(run.folder) not in (tuned.folder / "model/config.yaml").read_text()


def test_external_validation_scores_everyone_with_the_model_as_it_is(run, elsewhere, tmp_path):
    settings = (
        *QUICK,
        f"pretrained={run.folder}",
        f"data.path={elsewhere}",
        "trainer.max_epochs=0",
    )
    scored = wardlight.train(*settings, "explainer.cases=3", run_dir=tmp_path / "same")
    expected = wardlight.load(run).predict(elsewhere)
    assert "1 of the model's" in expected.attrs["remarks"][0]
    found = scored.predictions.drop(columns=["fold", "label"])
    discharge = pd.read_csv(elsewhere / "stays.csv").set_index("stay")["discharge_time"]
    # An hour that ends at or after discharge is predicted, but not scored.
    expected = expected[expected["hour"] + 1 < expected["id"].map(discharge)]
    pd.testing.assert_frame_equal(
        found, expected.sort_values("id", kind="stable", ignore_index=True), atol=1e-5
    )
    assert (found["contribution_cns"] == 0).all()
    log_odds = found.filter(like="contribution_").sum(axis=1)
    np.testing.assert_allclose(1 / (1 + np.exp(-log_odds)), found["p_death"], atol=1e-5)
    assert "brier" in scored.metrics["test"]

    other = wardlight.train(*settings, "explain=none", "data.horizon=6", run_dir=tmp_path / "other")
    assert list(other.metrics["test"]) == ["auroc", "auprc"]
    assert "within 24 h, and the label is death in hospital within 6 h" in other.report.read_text()

    again = (
        "explain=none",
        "data.horizon=6",
        "finetune.recalibrate=true",
        "data.validation_share=0.5",
    )
    rows = wardlight.train(*settings, *again, run_dir=tmp_path / "again").predictions
    assert rows["id"].nunique() == 60
    assert rows["p_death"].mean() == pytest.approx((rows["label"] == "death").mean(), rel=0.35)


@pytest.mark.parametrize("settings", ["trainer.max_epochs=0", "seed=5", "checkpoint"])
def test_a_model_is_never_scored_on_its_own_patients(settings, run, tables, tmp_path):
    for name in ("measurements.csv", "stays.csv"):
        (tmp_path / name).write_text((tables / name).read_text().replace("sim1-", "renamed"))
    origin = run.folder / "checkpoints/fold-0.ckpt" if settings == "checkpoint" else run.folder
    settings = settings.replace("checkpoint", "folds=2")
    with pytest.raises(wardlight.InputError, match=r"was trained on \d+ of the"):
        wardlight.train(*PLAIN, settings, f"pretrained={origin}", f"data.path={tmp_path}")


@pytest.mark.parametrize("columns", [9, 12, 20])
def test_narrow_records_are_known_as_a_set_but_not_one_by_one(columns):
    def cohort(seed):
        flags = np.random.default_rng(seed).integers(2, size=(300, columns))
        return TableSource("0").read(pd.DataFrame(flags))

    first, everyone = cohort(0), np.arange(300)
    exact = Seen.of(first, everyone, fit_schema(first, everyone), False)
    assert len(exact.to_share().known) / exact.to_share().modulus == pytest.approx(0.5, abs=0.07)
    for seen in (exact, exact.to_share()):
        seen.refuse(cohort(1), everyone, "it")
        with pytest.raises(wardlight.InputError, match=r"trained on (about )?300 of the 300"):
            seen.refuse(first, everyone, "it")


def test_a_seen_trace_is_known_under_a_longer_prefix_and_not_claimed_under_a_shorter():
    log = events.simulate(200)
    short, seen, long = (EventSource("complication", prefix=n).read(log) for n in (3, 4, 5))
    everyone = np.arange(len(seen))
    record = Seen.of(seen, everyone, fit_schema(seen, everyone), False)
    assert (record.can_tell(short), record.can_tell(long)) == (False, True)
    with pytest.raises(wardlight.InputError, match="200 of the 200"):
        record.refuse(long, everyone, "It")


def test_a_head_is_kept_for_the_same_event_whatever_the_rest_is_called(modules):
    task = modules["images"].schema.task
    assert same_classes(task, replace(task, classes=("benign", "lesion")))
    assert not same_classes(task, replace(task, classes=("lesion", "clear")))


@pytest.mark.parametrize("form", [dict, pd.Series])
def test_one_patient_in_too_small_a_unit_stops_unless_trusted(form):
    model = wardlight.load("heart-failure-forest")
    usual = {feature.name: feature.typical for feature in model.model.schema.static}
    assert model.predict(form(usual)).attrs["remarks"] == []
    with pytest.raises(InputError, match=r"data\.trust=\[ejection_fraction\]"):
        model.predict(form(usual | {"ejection_fraction": 0.35}))
    model = wardlight.load("heart-failure-forest", "data.trust=[ejection_fraction]")
    (remark,) = model.predict(form(usual | {"ejection_fraction": 0.35})).attrs["remarks"]
    assert "Ejection fraction (100.0%). Check the units" in remark


def test_a_private_model_stays_private_on_simulated_data(run):
    def is_public(origin):
        settings = configure({"pretrained": origin, "data.simulated_cases": 60})
        return Fold(settings, sources.cohorts(settings.data), 0).data.public

    assert (is_public(run.folder), is_public("physionet2012-lstm")) == (False, True)


def test_prototypes_are_fine_tuned_and_pushed_across_two_processes(tmp_path):
    common = (*PLAIN, "experiment=images", "data.size=16")
    first = wardlight.train(*common, "model=protopnet", run_dir=tmp_path / "first")
    more = ("data.simulated_cases=60", "trainer.devices=2", f"run_dir={tmp_path / 'second'}")
    done = command(*common, f"pretrained={first.folder}", *more)
    assert (done.returncode, done.stderr) == (0, "")
    model = wardlight.load(tmp_path / "second").model
    channels = model.encoder.picture(
        2 * ((model.examples - model.encoder.typical) / (2 * model.encoder.spread)).asinh()
    )
    assert model.look(channels)[1].amin((2, 3)).diagonal().max() < 1e-8


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("pretrained=physionet2012-lstn", "Did you mean 'physionet2012-lstm'"),
        ("pretrained=breastmnist-cnn", "reads images data, not icu data"),
        ("pretrained=physionet2012-lstm model=mlp", "has model=lstm"),
        ("pretrained=physionet2012-lstm model.hidden_size=5", "cannot change"),
        ("pretrained=heart-failure-forest experiment=table", "is no network"),
        ("trainer.max_epochs=0", "Set pretrained"),
        ("pretrained=icu-base model=boosting", "is no network"),
    ],
)
def test_a_pretrained_model_that_does_not_fit_is_refused(arguments, words, capsys):
    assert main(["train", *PLAIN, *arguments.split()]) == 2
    assert words in capsys.readouterr().err


@pytest.mark.parametrize("damage", ["flipped", "cut", "no schema", "newer", "other kind"])
def test_a_damaged_folder_is_refused(damage, tmp_path, capsys):
    folder = shutil.copytree(WEIGHTS / "physionet2012-lstm", tmp_path / "model")
    weights, described = (
        folder / "weights.safetensors",
        json.loads((folder / "model.json").read_text()),
    )
    content = weights.read_bytes()
    weights.write_bytes(
        {"flipped": content[:-9] + b"x" * 9, "cut": content[:999]}.get(damage, content)
    )
    described |= {"no schema": {"schema": None}, "newer": {"format_version": 99}}.get(damage, {})
    (folder / "model.json").write_text(json.dumps(described))
    table.simulate(5).to_csv(tmp_path / "table.csv")
    assert (
        main(
            ["predict", str(folder), str(tmp_path / "table.csv"), "--out", str(tmp_path / "p.csv")]
        )
        == 2
    )
    words = {"newer": "Upgrade Wardlight", "other kind": "no column"}.get(damage, "is damaged")
    assert words in capsys.readouterr().err


def test_values_in_another_unit_are_counted():
    patient = pd.read_csv(ROOT / "tests/stored/pretrained/table.csv").assign(serum_creatinine=97)
    model = wardlight.load("heart-failure-forest", "data.trust=[serum_creatinine]")
    (remark,) = model.predict(patient).attrs["remarks"]
    assert "1 of 11 values" in remark
    assert "Serum creatinine (100.0%). Check the units." in remark


@pytest.mark.parametrize("name", shipped())
def test_shipped_weights_predict_as_they_always_have(name):
    model, folder = wardlight.load(name), ROOT / "tests/stored/pretrained"
    (case,) = folder.glob(f"{model.model.task.kind}.*")
    expected = pd.read_csv(folder / f"{name}.csv", dtype={"id": str, "prediction": str})
    pd.testing.assert_frame_equal(model.predict(case), expected, check_dtype=False, atol=1e-5)
    card = (WEIGHTS / name / "README.md").read_text()
    for words in ("Data: ", "## Scores", "## Limits", "## Inputs", f"weights --only {name}"):
        assert words in card


def test_the_shipped_models_are_small_and_listed(capsys):
    assert sum(file.stat().st_size for file in WEIGHTS.rglob("*")) < 10e6
    assert sum(file.stat().st_size for file in (WEIGHTS / "icu-base").iterdir()) < 1.5e6
    assert main(["list"]) == 0
    assert set(shipped()) < set(capsys.readouterr().out.split())
