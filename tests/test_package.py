import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from functools import partial

import pytest

from tests.helpers import QUICK, ROOT, command


@pytest.mark.parametrize("form", ["wheel", "git"])
def test_an_install_outside_the_checkout_predicts_and_fine_tunes(form, tables, tmp_path):
    litter = shutil.ignore_patterns(".*", "runs", "build", "dist", "*.egg-info", "__pycache__")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=litter)
    if form == "wheel":
        built = command("--no-isolation", "--outdir", tmp_path, source, module=["-m", "build"])
        assert built.returncode == 0, built.stdout + built.stderr
        (package,) = tmp_path.glob("*.whl")
        assert not [
            name for name in zipfile.ZipFile(package).namelist() if name.startswith("tests")
        ]
    else:
        shutil.copy(ROOT / ".gitignore", source)
        for words in (
            "init",
            "add .",
            "-c user.name=test -c user.email=test@invalid commit -m all",
        ):
            subprocess.run(["git", *words.split()], cwd=source, check=True, capture_output=True)
        package = f"git+{source.as_uri()}"

    # The new environment borrows the libraries, but not the checkout's editable install.
    home = tmp_path / "venv"
    venv.create(home)
    (site,) = home.glob("lib/*/site-packages")
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"]
    installed = command(
        "install", *options, package, module=["-m", "pip"], python=home / "bin/python", cwd=home
    )
    assert installed.returncode == 0, installed.stderr
    shutil.rmtree(source)

    work = tmp_path / "work"
    (work / "configs").mkdir(parents=True)
    (work / "callbacks.py").write_text("raise SystemExit('the wrong callbacks')")
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    there = partial(
        command, module=[home / "bin/wardlight"], python=home / "bin/python", cwd=work, env=clean
    )
    done = there("predict", "physionet2012-lstm", tables, "--out", "risks.csv")
    assert (done.returncode, (work / "risks.csv").exists()) == (0, True), done.stderr
    devices = f"trainer.devices={2 if form == 'wheel' else 1}"
    done = there("train", *QUICK, "pretrained=physionet2012-lstm", "explainer.cases=2", devices)
    assert (done.returncode, done.stderr) == (0, "")
    (report,) = work.glob("runs/*/report.html")
    assert str(report) in done.stdout


def test_the_example_of_a_users_own_trainer_runs(tmp_path):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/callbacks.md").read_text(), re.S)
    (tmp_path / "example.py").write_text(example)
    done = command(module=["example.py"], cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)})
    assert done.returncode == 0, done.stderr
    assert "the estimated risk by" in done.stdout
    assert (tmp_path / "results/attributions.parquet").exists()
    assert (tmp_path / "results/latent.parquet").exists()


def test_an_older_python_is_told_in_one_line_what_to_install(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.version_info = (3, 13, 0)")
    older = os.environ | {"PYTHONPATH": str(tmp_path), "MAKEFLAGS": "--no-print-directory"}
    done = command(f"PYTHON={sys.executable}", module=[], python="make", cwd=tmp_path, env=older)
    (line,) = (done.stdout + done.stderr).splitlines()
    assert done.returncode and "Python 3.14 or later" in line
    assert not (tmp_path / ".venv").exists()
