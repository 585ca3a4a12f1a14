"""The manual's commands run as they are written, on generated files and for one epoch."""

import os
import re
import shlex
import shutil

import numpy as np
import pytest

import wardlight
from datamodules.events import simulator as events
from datamodules.icu import simulator as icu
from datamodules.images import simulator as images
from datamodules.table import simulator as tables
from tests.eeg_files import write_images, write_recordings
from tests.helpers import QUICK, ROOT, write_physionet2012, write_xes
from tests.icu_files import write_mimic
from wardlight.cli import main
from wardlight.config.compose import configure, parse
from wardlight.search.plan import Plan

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BRIEF = (
    *QUICK, "trainer.max_epochs=1", "explainer.cases=2", "explainer.probe=false",
    "explainer.latent_cases=0", "explainer.activation_maximization.steps=2",
)  # fmt: skip
PUBLIC_ONLY = (
    "experiment=bpic2011", "experiment=heart_failure", "data.mapping=eicu_demo",
    "experiment=mimic", "data.task=",
)  # fmt: skip
"""These name the columns of real sets, so here only their settings are checked."""


def commands(page):
    lines = re.findall(r"^(?:python train\.py|wardlight) .*", page.read_text(), re.M)
    typed = (
        line.replace("python train.py", "wardlight train") for line in lines if "[key=" not in line
    )
    return [shlex.split(line, comments=True)[1:] for line in typed]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A folder that has every file that the manual names, and each experiment's FOLDER."""
    root = tmp_path_factory.mktemp("manual")
    shutil.copytree(ROOT / "examples", root / "examples")
    rows, stays, _ = icu.simulate(60, seed=3)
    for folder in (root, root / "icu"):
        folder.mkdir(exist_ok=True)
        for name, table in {"measurements": rows, "stays": stays}.items():
            table.replace("sim3-00017", "17").to_csv(folder / f"{name}.csv", index=False)
    table = tables.simulate(120).assign(patient_id=range(120))
    table.to_excel(root / "my.xlsx", index=False)
    table.drop(columns="died").to_excel(root / "new.xlsx", index=False)
    log = events.simulate(100).rename(columns={"case:complication": "case:diagnosis"})
    log = log.replace("Transfusion", "Readmission")
    log.to_csv(root / "log.csv", index=False)
    for name in ("log.xes", "log.xes.gz"):
        write_xes(root / name, log)
    write_physionet2012(root / "physionet2012")
    write_mimic(root / "mimic-iv")
    write_recordings(root / "eeg")
    (root / "long.edf").write_bytes(next((root / "eeg").rglob("*.edf")).read_bytes())
    listed = write_images(root / "images").assign(patient=np.arange(24))
    (root / "images/lesion").rename(root / "images/malignant")
    listed = listed.assign(image="images/" + listed["image"].str.replace("lesion", "malignant"))
    listed.assign(label=listed["label"] == "lesion").drop(columns="mask").to_csv(
        root / "labels.csv"
    )
    pixels, masks = images.simulate(30, 28)
    for name in ("bonn_eeg", "breastmnist"):
        (root / name).mkdir()
    np.savez(root / "breastmnist/set.npz", train_images=pixels, train_labels=1 - masks.any((1, 2)))
    for number in range(12):
        values = np.random.default_rng(number).integers(-99, 99, 4097)
        np.savetxt(root / f"bonn_eeg/{'SZ'[number % 2]}{number:03d}.txt", values, "%d")
    return root


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands(page)], ids=lambda page: page.name
)
def test_the_commands_of_a_page(page, files, tmp_path, monkeypatch):
    monkeypatch.chdir(files)
    runs = {"icu": "physionet2012-lstm"}
    for number, (verb, *words) in enumerate(commands(page)):
        line, out = " ".join(words), tmp_path / str(number)
        if verb == "compare":
            continue  # The runs are the reader's own. test_compare.py tries each form.
        if verb == "train" and "-m" in words:
            plan = Plan.of(parse([word for word in words if word != "-m"]))
            assert all(map(plan.settings, plan.samples()))
            continue
        if verb == "train" and any(each in line for each in PUBLIC_ONLY):
            assert configure(parse(words))
            continue
        if verb == "train":
            given = parse(words)
            kind = given.get("experiment", "icu")
            if given.get("data.path") == "FOLDER" or kind in ("physionet2012", "breastmnist"):
                given["data.path"] = kind
            given["folds"] = min(int(given.get("folds", 1)), 2)
            runs[kind] = wardlight.train(*BRIEF, given, run_dir=out)
            assert not runs[kind].missing
            continue
        if verb != "list":
            kind = "eeg" if "long.edf" in words else "table" if "new.xlsx" in words else "icu"
            named = {"RUN": runs.get(kind), "runs/RUN": runs.get(kind), "DATA": "icu", "ID": "17"}
            words = [os.fspath(named.get(word, word)) for word in words]
            words[-1] = f"{out}-{words[-1]}"
        assert main([verb, *words]) == 0, line


@pytest.mark.parametrize("page", PAGES[1:], ids=lambda page: page.name)
def test_the_readme_links_each_page_and_each_link_leads_somewhere(page):
    assert f"docs/{page.name}" in PAGES[0].read_text()
    for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists()
