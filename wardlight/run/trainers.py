"""Settings -> a Lightning Trainer."""

import io
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint, RichProgressBar
from lightning.pytorch.plugins.io import TorchCheckpointIO
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from datamodules.core.errors import InputError
from datamodules.io.storage import atomic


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


def make_trainer(
    settings: dict[str, Any], callbacks: list[Callback], loggers: list[Any]
) -> Trainer:
    arguments: dict[str, Any] = {"num_sanity_val_steps": 0, "enable_model_summary": False}
    arguments |= settings
    arguments["enable_checkpointing"] = any(isinstance(c, ModelCheckpoint) for c in callbacks)
    try:
        return Trainer(
            **arguments,
            callbacks=callbacks + [ProgressBar()] * settings["enable_progress_bar"],
            logger=loggers or False,
            plugins=[WholeCheckpoints()],
            use_distributed_sampler=False,
        )
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise InputError(f"A trainer.* setting is wrong: {' '.join(str(error).split())}") from error
