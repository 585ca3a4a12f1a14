"""What reaches W&B, read back from real offline runs."""

import json
import os
import socket

import pandas as pd
import pytest

from tests.helpers import QUICK, ROOT, command

MARKER = "MARKER"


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
        "train/concept/renal",
        "train/learning_rate",
        "val/auroc",
        "val/explain/ig/importance",
        "test/scores/auroc",
        "test/curves",
        "test/concepts/contributions",
        "test/explain/ig/checks/beats_random",
        "test/explain/ig/importance_plot",
        "test/latent/points",
    ):
        assert key in text, key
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


def find(tree, keys):
    for key, value in tree.items():
        if key in keys:
            yield value
        elif isinstance(value, dict):
            yield from find(value, keys)


def test_public_data_adds_patient_panels_and_the_model(tables, tmp_path):
    (record,), files = logged(tables, tmp_path, "data.public=true")
    for key in ("test/patients/ig/0", "test/patients/concepts/0", "test/patients/sentences"):
        assert key in record
    assert "weights.safetensors" in record
    assert f"{MARKER}sim1".encode() in files


@pytest.mark.parametrize("public", [False, True])
def test_fewer_than_ten_patients_are_no_aggregate(public):
    from callbacks.dashboard import Dashboard

    board = Dashboard([], public, "test", 0)
    assert (board.allows(9), board.allows(10)) == (public, True)
