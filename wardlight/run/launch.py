"""Several processes: starting them, and agreeing among them."""

import os
import pickle
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import cloudpickle
from lightning.pytorch import Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment

from datamodules.core.errors import InputError
from wardlight.run.folder import INCOMPLETE, Run
from wardlight.run.stopping import SIGNALS, STOPPED

LAUNCHED = "WARDLIGHT_LAUNCHED"
"""Set for the ranks that `launch` starts."""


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


def start(overrides: dict[str, Any], **variables: str) -> subprocess.Popen[bytes]:
    """Train in a new process, with this very copy of Wardlight. It ends when this one does."""
    paths = [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")]
    environment = os.environ | variables | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
    # -P keeps a callbacks.py or configs/ in the user's working folder from shadowing ours.
    child = subprocess.Popen(
        [sys.executable, "-P", "-m", "wardlight.run.child"],
        stdin=subprocess.PIPE,
        env=environment,
        start_new_session=True,
    )
    assert child.stdin is not None
    # The overrides may hold a class from a script or a notebook, which no command line could name.
    child.stdin.write(pickle.dumps(sys.path) + cloudpickle.dumps(overrides))
    child.stdin.flush()
    return child


def wait(children: list[subprocess.Popen[bytes]]) -> bool:
    """Whether all succeeded. If one fails or is stopped, the others are ended."""
    try:
        while True:
            codes = {child.poll() for child in children}
            if codes & {STOPPED, *(-number for number in SIGNALS)}:
                raise KeyboardInterrupt
            if None not in codes or codes - {None, 0, INCOMPLETE}:
                return codes <= {0, INCOMPLETE}
            time.sleep(0.05)
    finally:
        for child in children:
            child.kill()
        for child in children:
            child.communicate()


def launch(run: Run, processes: int, code: dict[str, Any]) -> None:
    """Finish the run in new processes. `code` names a user's own model again.

    Lightning's own launcher would run the caller's whole script again in each of them.
    """
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "NODE_RANK": "0", LAUNCHED: "1"}
    threads = str(max(1, (os.process_cpu_count() or 1) // processes))
    shared["OMP_NUM_THREADS"] = os.environ.get("OMP_NUM_THREADS", threads)
    overrides = {"resume": run.folder} | code
    if not wait([start(overrides, **shared, LOCAL_RANK=str(rank)) for rank in range(processes)]):
        raise InputError(f"A training process failed. Once it is mended: resume={run.folder}")
