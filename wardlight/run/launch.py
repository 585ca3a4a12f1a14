"""Several processes: starting them, and agreeing among them."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from lightning.pytorch import Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment

from datamodules.core.errors import InputError
from wardlight.run.folder import INCOMPLETE, Run


def needs_launch(trainer: Trainer) -> bool:
    """Whether several processes are asked for, and no torchrun or SLURM has started them."""
    cluster = getattr(trainer.strategy, "cluster_environment", None)
    if not isinstance(cluster, LightningEnvironment) or cluster.creates_processes_externally:
        return False
    if trainer.num_nodes > 1:
        raise InputError(
            "trainer.num_nodes above 1 needs torchrun or SLURM to start the processes."
        )
    return trainer.num_devices > 1


def own_command(*overrides: str) -> tuple[list[str], dict[str, str]]:
    """The command and environment that train with this very copy of Wardlight."""
    paths = [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")]
    environment = dict(os.environ, PYTHONPATH=os.pathsep.join(filter(None, paths)))
    # -P keeps a callbacks.py or configs/ in the user's working folder from shadowing ours.
    return [sys.executable, "-P", "-m", "wardlight", "train", *overrides], environment


def _failed(codes: list[int | None]) -> bool:
    return not set(codes) <= {None, 0, INCOMPLETE}


def launch(run: Run, processes: int) -> None:
    """Finish the run in new processes, and end them all if one fails.

    Lightning's own launcher would run the caller's whole script again in each of them.
    """
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command, environment = own_command(f"resume={run.folder}")
    shared = {"OMP_NUM_THREADS": str(max(1, (os.cpu_count() or 1) // processes))} | environment
    shared |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "NODE_RANK": "0"}
    children = [
        subprocess.Popen(command, env=shared | {"LOCAL_RANK": str(rank)})
        for rank in range(processes)
    ]
    try:
        while None in (codes := [child.poll() for child in children]) and not _failed(codes):
            time.sleep(0.1)
    finally:
        for child in children:
            child.kill()
            child.wait()
    if _failed(codes):
        raise InputError(f"A training process failed. Once it is mended: resume={run.folder}")
