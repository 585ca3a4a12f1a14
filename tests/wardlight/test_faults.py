"""A fault ends in the right result or in one clear message, and nothing is lost."""

import os
import re
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

import wardlight
from datamodules.icu.source import IcuSource
from explain.methods.ig import IntegratedGradients
from tests.helpers import QUICK, ROOT, command
from wardlight.cli import main

SETTINGS = (
    *QUICK,
    "model=lstm",
    "trainer.max_epochs=4",
    "explainer.cases=3",
    "explainer.latent_cases=0",
)
SABOTAGE = """
import os, signal, sys
from pkgutil import resolve_name
from wardlight.cli import main

place, name, skipped, how = sys.argv[1:5]
owner, calls = resolve_name(place), []
own = getattr(owner, name)

def struck(*arguments, **options):
    if how == "raise" and os.environ["RANK"] == "1":
        raise ArithmeticError("planted")
    if how != "raise" and str(arguments[0]).endswith(".ckpt") == (name == "write_bytes"):
        calls.append(name)
        if len(calls) > int(skipped):
            if name == "write_bytes":
                own(arguments[0], arguments[1][:999])
            os.kill(os.getpid(), getattr(signal, how))
    return own(*arguments, **options)

setattr(owner, name, struck)
sys.exit(main(["train", *sys.argv[5:]]))
"""


@pytest.fixture(scope="module")
def unbroken(tables, tmp_path_factory):
    return wardlight.train(
        *SETTINGS, f"data.path={tables}", run_dir=tmp_path_factory.mktemp("whole")
    )


def assert_resumes_whole(folder, unbroken):
    resumed = wardlight.train(resume=folder)
    for name in ("model/weights.safetensors", "metrics.json"):
        assert (resumed.folder / name).read_bytes() == (unbroken.folder / name).read_bytes()
    assert not list(resumed.folder.rglob(".partial*"))


@pytest.mark.parametrize(
    ("place", "name", "skipped", "how"),
    [
        ("datamodules.core.cohort:Cohort", "save", 0, "SIGKILL"),
        ("pathlib:Path", "write_bytes", 2, "SIGKILL"),
        ("explain.methods.ig:IntegratedGradients", "attribute", 0, "SIGKILL"),
        ("zoo.classifier:Classifier", "_record", 9, "SIGINT"),
        ("datamodules.core.cohort:Cohort", "save", 0, "SIGTERM"),
    ],
    ids=["preparing", "writing a checkpoint", "explaining", "Ctrl-C", "SIGTERM"],
)
def test_a_stopped_run_resumes_whole(
    place, name, skipped, how, tables, unbroken, tmp_path, monkeypatch
):
    monkeypatch.setenv("WARDLIGHT_CACHE", str(tmp_path / "cache"))
    settings = (*SETTINGS, f"data.path={tables}", f"run_dir={tmp_path / 'run'}")
    done = command(place, name, skipped, how, *settings, module=["-c", SABOTAGE])
    assert done.returncode == (-signal.SIGKILL if how == "SIGKILL" else 130), done.stderr
    assert "Traceback" not in done.stderr
    assert (f"resume={tmp_path / 'run'}" in done.stdout) == (how != "SIGKILL")
    assert_resumes_whole(tmp_path / "run", unbroken)
    assert not list((tmp_path / "cache").rglob(".partial*"))


def test_a_full_disk_and_then_a_damaged_checkpoint(tables, unbroken, tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    settings = (*SETTINGS, f"data.path={tables}", "wandb.mode=offline", f"run_dir={tmp_path}")
    done = command(*settings, preexec_fn=small_disk)
    assert done.returncode == 2
    assert re.fullmatch(rf"error: .* resume={tmp_path}\n", done.stderr)
    assert not list(tmp_path.rglob("*.ckpt"))
    (tmp_path / "checkpoints/fold-0.ckpt").write_bytes(
        (unbroken.folder / "checkpoints/fold-0.ckpt").read_bytes()[:-99]
    )
    assert_resumes_whole(tmp_path, unbroken)


def test_a_mistake_in_the_data_leaves_no_folder(tmp_path):
    assert main(["train", f"data.path={tmp_path / 'nothing'}", f"run_dir={tmp_path / 'run'}"]) == 2
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("file", ["series.npy", "cohort.json", "ids.npy", "digest"])
def test_a_damaged_cache_is_prepared_again(file, tables, tmp_path, monkeypatch):
    monkeypatch.setenv("WARDLIGHT_CACHE", str(tmp_path))
    first = IcuSource().read(tables)
    expected, damaged = first.digest(), first.folder / file
    content = damaged.read_bytes()
    damaged.unlink()
    damaged.write_bytes(content[:-4] + b"\x01\x02\x03\x04")
    assert IcuSource().read(tables).digest() == expected


def test_two_readers_share_one_preparation(tables, tmp_path, monkeypatch):
    monkeypatch.setenv("WARDLIGHT_CACHE", str(tmp_path))
    code = (
        "import sys, datamodules.icu.source as icu; cohort = icu.IcuSource().read(sys.argv[1]); "
        "print(cohort.digest(), (cohort.folder / 'series.npy').stat().st_ino)"
    )
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: command(tables, module=["-c", code]).stdout, range(2))
    assert first == second != ""


def test_a_failing_explainer_costs_only_its_explanations(
    tables, unbroken, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(IntegratedGradients, "attribute", lambda *_: 1 / 0)
    assert main(["train", *SETTINGS, f"data.path={tables}", f"run_dir={tmp_path}"]) == 3
    run = wardlight.Run(tmp_path)
    assert run.metrics["test"] == unbroken.metrics["test"]
    for text in (capsys.readouterr().out, run.report.read_text()):
        assert "Missing: the results of Attributions (ZeroDivisionError" in text
    assert len(wardlight.load(run).predict(tables))


def test_wandb_that_is_unreachable_leaves_an_offline_run(tables, unbroken, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        own = {
            "WANDB_BASE_URL": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "WANDB_API_KEY": "0" * 40,
        }
        settings = (*SETTINGS, f"data.path={tables}", "wandb.mode=online", f"run_dir={tmp_path}")
        done = command(
            *settings,
            env=os.environ | own | {"WANDB_INIT_TIMEOUT": "2", "HOME": str(tmp_path / "..")},
        )
    assert done.returncode == 3, done.stderr
    assert wardlight.Run(tmp_path).metrics["test"] == unbroken.metrics["test"]
    assert "W&amp;B was unreachable" in (tmp_path / "report.html").read_text()
    assert list(tmp_path.glob("wandb/offline-run-*"))


def test_two_nodes_finish_a_run_though_an_explainer_fails_on_one(tables, tmp_path):
    (tmp_path / "job.py").write_text(SABOTAGE)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    own = {
        "WARDLIGHT_CACHE": str(tmp_path / "cache"),
        "PYTHONPATH": str(ROOT),
        "GLOO_SOCKET_IFNAME": "lo",
    }

    def node(rank):
        return command(
            "--nnodes=2", f"--node-rank={rank}", "--master-addr=127.0.0.1", f"--master-port={port}",
            "--local-addr=127.0.0.1", tmp_path / "job.py",
            "explain.methods.ig:IntegratedGradients", "attribute", 0, "raise",
            *SETTINGS, "explainer.latent_cases=20", f"data.path={tables}",
            f"run_dir={tmp_path / 'run'}",
            module=["-m", "torch.distributed.run"], env=os.environ | own,
        )  # fmt: skip

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(node, range(2))
    assert first.stdout.count("Report:") == 1, first.stderr + second.stderr
    run = wardlight.Run(tmp_path / "run")
    assert (run.predictions["hour"] == 0).sum() == run.predictions["id"].nunique() == 24
    assert ["Attributions" in each for each in run.missing] == [True]
    assert len(pd.read_parquet(run.fold(0) / "latent.parquet")) == 20
    assert len(list((tmp_path / "cache").rglob("cohort.json"))) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="finds the ranks in /proc")
@pytest.mark.parametrize(
    ("whom", "how", "status"),
    [("rank", "SIGKILL", 2), ("rank", "SIGTERM", 130), ("launcher", "SIGTERM", 130)],
)
def test_a_signal_to_one_process_ends_them_all(whom, how, status, tables, tmp_path):
    settings = (
        *SETTINGS,
        f"data.path={tables}",
        "trainer.devices=2",
        "trainer.max_epochs=9999",
        "optimizer.patience=9999",
    )
    arguments = [sys.executable, "train.py", *settings, f"run_dir={tmp_path}"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(arguments, cwd=ROOT, **pipes) as job:
        while not (tmp_path / "checkpoints/fold-0.ckpt").exists() and job.poll() is None:
            time.sleep(0.05)
        ranks = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
        os.kill(int(ranks[1]) if whom == "rank" else job.pid, getattr(signal, how))
        said = job.communicate(timeout=60)[0]
    assert (job.returncode, said.count(f"resume={tmp_path}")) == (status, 1)
    assert how == "SIGKILL" or "Traceback" not in said
    assert not any(Path(f"/proc/{rank}").exists() for rank in ranks)


def test_a_truncated_result_is_made_again_and_a_truncated_config_is_named(unbroken, tmp_path):
    run = wardlight.Run(shutil.copytree(unbroken.folder, tmp_path / "run"))
    run.report.unlink()
    for file in (run.fold(0) / "predictions.parquet", run.folder / "predictions.parquet"):
        file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(wardlight.InputError, match=r"predictions\.parquet is missing or damaged"):
        _ = run.predictions
    assert_resumes_whole(run.folder, unbroken)
    whole = (file := run.folder / "config.yaml").read_text()
    for size in (0, 200, whole.index("optimizer:"), len(whole) - 3):
        file.write_text(whole[:size])
        with pytest.raises(wardlight.InputError, match=r"config\.yaml is missing, cut short"):
            wardlight.train(resume=run)


def test_under_slurm_no_fold_starts_from_a_requeue_checkpoint(
    tables, unbroken, tmp_path, monkeypatch
):
    shutil.copy(unbroken.folder / "checkpoints/fold-0.ckpt", tmp_path / "hpc_ckpt_1.ckpt")
    monkeypatch.chdir(tmp_path)
    settings = (*SETTINGS, f"data.path={tables}", "seed=1", "explain=none")
    alone = wardlight.train(*settings)
    for name, value in {"NTASKS": 1, "JOB_NAME": "study", "PROCID": 0, "LOCALID": 0}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    pd.testing.assert_frame_equal(wardlight.train(*settings).predictions, alone.predictions)


def test_a_loss_that_is_no_number_stops_the_run(tmp_path, capsys):
    settings = ("experiment=table", "model=mlp", "optimizer.learning_rate=1e30")
    assert main(["train", *QUICK, *settings, f"run_dir={tmp_path}"]) == 2
    assert "no longer a number" in capsys.readouterr().err
    assert not list(tmp_path.rglob("weights.safetensors"))
