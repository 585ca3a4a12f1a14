import os
import re
import shutil
import sysconfig
import venv
import zipfile

import pytest

from tests.helpers import QUICK, ROOT, command


def test_the_wheel_runs_the_main_job_outside_the_checkout(tmp_path):
    litter = shutil.ignore_patterns(".*", "runs", "build", "dist", "*.egg-info", "__pycache__")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=litter)
    built = command("--no-isolation", "--outdir", tmp_path, source, module=["-m", "build"])
    assert built.returncode == 0, built.stdout + built.stderr
    shutil.rmtree(source)
    (wheel,) = tmp_path.glob("*.whl")
    assert not [name for name in zipfile.ZipFile(wheel).namelist() if name.startswith("tests")]

    # The new environment borrows the libraries, but not the checkout's editable install.
    home = tmp_path / "venv"
    venv.create(home)
    python = ["--python", home / "bin/python"]
    installed = command(*python, "install", "--no-deps", "--no-index", wheel, module=["-m", "pip"])
    assert installed.returncode == 0, installed.stderr
    (site,) = home.glob("lib/*/site-packages")
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))

    work = tmp_path / "work"
    (work / "configs").mkdir(parents=True)
    (work / "callbacks.py").write_text("raise SystemExit('the wrong callbacks')")
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = command(
        "train", *QUICK, "trainer.devices=2",
        module=[home / "bin/wardlight"], python=home / "bin/python", cwd=work, env=clean,
    )  # fmt: skip
    assert done.returncode == 0, done.stderr
    (report,) = work.glob("runs/*/report.html")
    assert str(report) in done.stdout


def test_the_example_of_a_users_own_trainer_runs(tmp_path):
    (example,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/own-trainer.md").read_text(), re.S
    )
    (tmp_path / "example.py").write_text(example)
    done = command(module=["example.py"], cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)})
    assert done.returncode == 0, done.stderr
    assert "the estimated risk by" in done.stdout
    assert (tmp_path / "results/attributions.parquet").exists()
    assert (tmp_path / "results/latent.parquet").exists()


@pytest.mark.parametrize("page", sorted(p.name for p in (ROOT / "docs").glob("*.md")))
def test_the_readme_links_each_page(page):
    assert f"docs/{page}" in (ROOT / "README.md").read_text()
