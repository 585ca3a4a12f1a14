import os
import shutil
from functools import cache
from pathlib import Path

import pytest
import torch
from playwright.sync_api import sync_playwright

import wardlight
from datamodules.eeg.source import EegSource
from datamodules.events.source import EventSource
from datamodules.icu.simulator import simulate
from datamodules.icu.source import IcuSource
from datamodules.images.source import ImageSource
from datamodules.module import CohortDataModule
from datamodules.table.source import TableSource
from tests.helpers import QUICK, ROOT, fit

SMALL = {"forest": {"trees": 12}, "boosting": {"trees": 40}, "tree": {"min_leaf": 20}}


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    torch.set_num_threads(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WARDLIGHT_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        patch.setenv("OMP_NUM_THREADS", "1")
        yield


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("WARDLIGHT_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set WARDLIGHT_DATA to a folder that holds the public data sets")
    return folder


@pytest.fixture(scope="session")
def cohort():
    return IcuSource().simulated(300)


@pytest.fixture(scope="session")
def data(cohort):
    return CohortDataModule(cohort, batch_size=16)


@pytest.fixture(scope="session")
def batch(data):
    """Six test stays of different lengths."""
    return data.collators["test"][data.cases["test"][:6]]


@pytest.fixture(scope="session")
def modules(data):
    """kind -> a datamodule of simulated data."""
    return {
        "icu": data,
        "event_log": CohortDataModule(EventSource().simulated(300), batch_size=16),
        "table": CohortDataModule(TableSource().simulated(1000)),
        "eeg": CohortDataModule(EegSource(2, 32).simulated(200), batch_size=16),
        "images": CohortDataModule(ImageSource(16).simulated(100), batch_size=16),
    }


@pytest.fixture(scope="session")
def trained(modules):
    """(name, kind) -> that model, briefly trained. Tests must not change it."""
    return cache(lambda name, kind="icu": fit(name, modules[kind], 2, **SMALL.get(name, {})))


@pytest.fixture(scope="session")
def simulated():
    """The default experiment's model at full size: (model, datamodule, planted organs)."""
    data = CohortDataModule(IcuSource().simulated(), batch_size=32)
    return fit("sofa_concept", data, epochs=12), data, simulate().planted


@pytest.fixture(scope="session")
def tables(tmp_path_factory):
    """A folder with a small ICU's measurements.csv and stays.csv."""
    folder, simulation = tmp_path_factory.mktemp("icu"), simulate(120, seed=1)
    simulation.measurements.to_csv(folder / "measurements.csv", index=False)
    simulation.stays.to_csv(folder / "stays.csv", index=False)
    return folder


@pytest.fixture(scope="session")
def run(tables, tmp_path_factory):
    """A finished run on `tables`, with every explainer."""
    return wardlight.train(
        *QUICK,
        f"data.path={tables}",
        "explain=[ig,shap,lime,lrp,occlusion]",
        "explainer.cases=10",
        "explainer.shap.samples=96",
        "explainer.lime.samples=128",
        run_dir=tmp_path_factory.mktemp("run"),
    )


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("install Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)
