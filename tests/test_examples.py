"""The examples run from a folder outside the checkout, and find a planted variable."""

import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest

import wardlight
from tests.helpers import ROOT, command


@pytest.fixture
def there(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    return {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(ROOT)}}


def leaders(folder):
    table = pd.read_parquet(folder / "attributions.parquet")
    sizes = table["attribution"].abs().groupby([table["method"], table["feature"]]).sum()
    return sizes.unstack().idxmax(axis=1).to_dict()


@pytest.mark.parametrize("devices", [1, 2])
def test_the_callbacks_in_a_users_own_project(devices, there, tmp_path):
    done = command(devices, module=["own_module.py"], **there)
    assert done.returncode == 0, done.stderr
    results = tmp_path / "results"
    assert leaders(results) == dict.fromkeys(["ig", "lime", "shap"], "lactate")
    checks = json.loads((results / "checks.json").read_text())
    assert all(own["beats_random"] and own["cases"] == 24 for own in checks.values())
    # Two ranks share 101 cases, so Lightning's sampler repeats one.
    assert sorted(pd.read_parquet(results / "latent.parquet")["id"].astype(int)) == [*range(101)]
    assert (results / "figures/latent-plot.svg").exists()


@pytest.mark.parametrize("devices", [1, 2])
def test_a_users_network_in_the_pipeline(devices, there, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 5)).round(3), columns=list("abcde"))
    table["died"] = (1.5 * table["c"] + rng.logistic(size=600) > 0).astype(int)
    table.to_csv(tmp_path / "table.csv", index=False)
    done = command(
        "train", "experiment=table", "data.path=table.csv", "data.target=died", "run_dir=run",
        "model=my_net.py:MyNet", "model.width=8", f"trainer.devices={devices}",
        "optimizer.learning_rate=0.02", "wandb.mode=disabled", "explainer.cases=16",
        module=["-P", "-m", "wardlight"], **there,
    )  # fmt: skip
    assert (done.returncode, done.stderr) == (0, "")
    run = wardlight.Run(tmp_path / "run")
    assert leaders(run.folder) == {"ig": "c"}
    assert run.metrics["test"]["auroc"]["value"] > 0.72
    assert run.metrics["checks"]["ig"]["beats_random"]
    found = wardlight.load(run, model=f"{tmp_path}/my_net.py:MyNet").predict(table)
    tested = run.predictions
    np.testing.assert_allclose(found["p_1"][tested["id"].astype(int) - 1], tested["p_1"], atol=1e-5)
