"""What reaches W&B, read back from real offline runs."""

import json
import os
import socket

import pandas as pd
import pytest

from tests.helpers import QUICK, ROOT, command

MARKER = "MARKER"
MOST_KEYS = 60


def logged(tables, tmp_path, *settings):
    """(keys, everything that a sync would send) of a run on data that is full of markers."""
    folder = tmp_path / f"{MARKER}-folder"
    folder.mkdir()
    rows, stays = (pd.read_csv(tables / f"{name}.csv") for name in ("measurements", "stays"))
    rare = rows.drop_duplicates("stay").iloc[::14].assign(variable=f"{MARKER}_test", value=range(9))
    stays[f"ward_{MARKER}"] = MARKER
    stays["sex"] = MARKER + stays["sex"]
    for name, table in {"rows": pd.concat([rows, rare]), "stays": stays}.items():
        table.assign(stay=MARKER + table["stay"]).to_csv(folder / f"{MARKER}-{name}.csv")
    done = command(
        *QUICK,
        "wandb.mode=offline",
        f"data.path={folder / f'{MARKER}-rows.csv'}",
        f"data.stays={folder / f'{MARKER}-stays.csv'}",
        f"data.missing=[{MARKER}]",
        f"run_dir={folder / 'run'}",
        *settings,
        env=os.environ | {"WARDLIGHT_CACHE": str(tmp_path / "cache")},
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr == ""
    records, sent = [], []
    for run in (folder / "run/wandb").glob("offline-run-*"):
        read = command("leet", "inspect", "--json", run, module=["-m", "wandb"])
        assert read.returncode == 0, read.stderr
        records.append(read.stdout)
        sent += [*run.glob("*.wandb"), *(run / "files").rglob("*")]
    sent += (tmp_path / "cache/wandb").rglob("*")
    files = b"".join(os.fsencode(f.name) + f.read_bytes() for f in sent if f.is_file())
    return records, files


def test_private_data_gives_panels_and_no_marker(tables, tmp_path):
    records, files = logged(tables, tmp_path, "folds=2", "explainer.every_n_epochs=2")
    text = "".join(records)
    for key in (
        "train/loss",
        "train/concept",
        "train/learning_rate",
        "val/auroc",
        "val/explain/importance",
        "test/scores/auroc",
        "test/scores/intervals",
        "test/curves/roc_table",
        "test/concepts/contributions_table",
        "test/explain/checks",
        "test/explain/beats_random",
        "test/latent/points",
    ):
        assert key in keys(text), key
    assert "/patients/" not in text
    assert b"safetensors" not in files
    assert b"Glasgow Coma Scale" in files
    for secret in (MARKER, MARKER.lower(), str(ROOT), f'"{socket.gethostname()}"'):
        assert secret not in text
        assert secret.encode() not in files
    runs = [
        json.loads(x)
        for record in records
        for x in record.splitlines()
        if "run_group" in x.replace("runGroup", "run_group")
    ]
    groups = {value for run in runs for value in find(run, ("run_group", "runGroup"))}
    assert (len(records), len(groups)) == (3, 1)
    assert groups.pop().startswith("icu-death_in_hospital_within_24_h-sofa_concept-folds-seed0-")
    config = parts(records[0], "run")[0]["config"]["update"]
    assert (config["split"], config["model.name"]) == ("folds", "sofa_concept")
    assert config["outcome"].startswith("death")
    assert "wandb/line/v0" in text
    assert all(len(keys(record)) <= MOST_KEYS for record in records)


def parts(record, kind):
    lines = (json.loads(line) for line in record.splitlines())
    return [line[kind] for line in lines if line.get("type") == kind]


def keys(record):
    """A table or a picture is stored as several fields, each after a full stop."""
    return {key.partition(".")[0] for row in parts(record, "history") for key in row["item"]}


def find(tree, keys):
    for key, value in tree.items():
        if key in keys:
            yield value
        elif isinstance(value, dict):
            yield from find(value, keys)


def test_public_data_adds_patient_panels_and_the_model_within_sixty_keys(tables, tmp_path):
    (record,), files = logged(
        tables,
        tmp_path,
        "data.public=true",
        "explain=[ig,shap,lime,lrp,occlusion]",
        "explainer.cases=8",
        "explainer.shap.samples=96",
        "explainer.lime.samples=128",
    )
    assert {f"test/patients/{key}" for key in ("attributions", "concepts", "sentences")} < keys(
        record
    )
    assert 35 <= len(keys(record)) <= MOST_KEYS
    assert "weights.safetensors" in record
    assert f"{MARKER}sim1".encode() in files


@pytest.mark.parametrize("public", [False, True])
def test_fewer_than_ten_patients_are_no_aggregate(public):
    from callbacks.dashboard import Dashboard

    board = Dashboard([], public, "test", 0)
    assert (board.allows(9), board.allows(10)) == (public, True)
