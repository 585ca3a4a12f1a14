"""Settings -> a Lightning Trainer."""

import io
import os
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint, RichProgressBar, TQDMProgressBar
from lightning.pytorch.plugins.environments import SLURMEnvironment, TorchElasticEnvironment
from lightning.pytorch.plugins.io import TorchCheckpointIO
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from rich.console import Console

from datamodules.core.errors import InputError
from datamodules.io.storage import atomic
from wardlight.run.stopping import listen


class WholeCheckpoints(TorchCheckpointIO):
    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        # torch would report a full disk as an error of its own zip writer.
        torch.save(checkpoint, content := io.BytesIO())
        with atomic(Path(path)) as scratch:
            scratch.write_bytes(content.getbuffer())


class ProgressBar(RichProgressBar):
    def get_metrics(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return {k: v for k, v in super().get_metrics(*args, **kwargs).items() if k != "v_num"}


class Stoppable(Callback):
    """Lightning's own handler of SIGTERM talks to the other ranks, and can wait for ever."""

    def on_train_start(self, *_: Any, **__: Any) -> None:
        listen()

    on_test_start = on_train_start


def _started_processes() -> dict[str, int]:
    """As torchrun or srun started them. Left at one device, each would be a run of its own."""
    variables = os.environ
    if TorchElasticEnvironment.detect():
        total, devices = int(variables["WORLD_SIZE"]), int(variables["LOCAL_WORLD_SIZE"])
        return {"devices": devices, "num_nodes": total // devices}
    if SLURMEnvironment.detect() and "SLURM_STEP_NUM_TASKS" in variables:
        total, nodes = (int(variables[f"SLURM_STEP_NUM_{key}"]) for key in ("TASKS", "NODES"))
        return {"devices": total // nodes, "num_nodes": nodes}
    return {}


def make_trainer(
    settings: dict[str, Any], callbacks: list[Callback], loggers: list[Any]
) -> Trainer:
    arguments: dict[str, Any] = {"num_sanity_val_steps": 0, "enable_model_summary": False}
    arguments |= settings | {k: v for k, v in _started_processes().items() if settings[k] == 1}
    # Under SLURM, any Trainer would go on from a requeue checkpoint in its root folder: one that
    # another fold wrote, from this fold's test patients. So none is written, and none is found.
    arguments["default_root_dir"] = Path(__file__).parent
    is_slurm = SLURMEnvironment.detect() and not TorchElasticEnvironment.detect()
    plugins: list[Any] = [SLURMEnvironment(auto_requeue=False)] if is_slurm else []
    arguments["enable_checkpointing"] = any(isinstance(c, ModelCheckpoint) for c in callbacks)
    # In a notebook, Rich's bar needs ipywidgets, and takes over the output of any other bar.
    bar = TQDMProgressBar() if Console().is_jupyter else ProgressBar()
    try:
        return Trainer(
            **arguments,
            callbacks=[*callbacks, Stoppable()] + [bar] * settings["enable_progress_bar"],
            logger=loggers or False,
            plugins=[WholeCheckpoints(), *plugins],
            use_distributed_sampler=False,
        )
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise InputError(f"A trainer.* setting is wrong: {' '.join(str(error).split())}") from error
