"""W&B runs that record nothing about the machine, the command line or the user's files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from typing import Any

from lightning.pytorch.loggers import WandbLogger

from datamodules.io.cache import cache_folder, fingerprint
from wardlight.config.compose import flat
from wardlight.config.settings import Settings
from wardlight.run.folder import Run

QUIET = {
    "console": "off",
    "silent": True,
    "host": "wardlight",
    "program": "wardlight",
    "disable_git": True,
    "disable_code": True,
    "disable_job_creation": True,
    "save_code": False,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
}
PATIENCE = {"WANDB_INIT_TIMEOUT": "20", "WANDB_FINISH_TIMEOUT": "120"}
UNREACHABLE = (
    "the online W&B run, as W&B was unreachable or had no login. It is kept offline: run "
    "`wandb login`, and `wandb sync` on the run folder's wandb/offline-run-*."
)
SAFE_TEXT = ("experiment", "model.name", "encoder.summaries", "explain", "trainer.precision")


def public_config(settings: Settings) -> dict[str, Any]:
    """Numbers, and the few texts that come from the project's own vocabulary."""
    pairs = flat(asdict(settings) | {"model": settings.model | {"name": settings.model_name}})
    return {k: v for k, v in pairs if isinstance(v, int | float) or k in SAFE_TEXT}


@contextmanager
def tracked(settings: Settings, run: Run, name: str, active: bool) -> Iterator[list[WandbLogger]]:
    """The loggers for one part of a run. All parts share a W&B group."""
    if not active or settings.wandb.mode == "disabled":
        yield []
        return
    os.environ["WANDB_ERROR_REPORTING"] = "false"
    os.environ.setdefault("WANDB_SILENT", "true")
    for variable, seconds in PATIENCE.items():
        os.environ.setdefault(variable, seconds)
    # Staged tables and artifacts would otherwise lie where other users can read them.
    for variable in ("WANDB_DATA_DIR", "WANDB_CACHE_DIR"):
        os.environ.setdefault(variable, str(cache_folder("wandb")))
    import wandb

    group = f"{settings.experiment}-{settings.model_name}-{fingerprint([], str(run.folder))[:6]}"
    own: dict[str, Any] = asdict(settings.wandb)
    begin = partial(
        wandb.init,
        dir=run.folder,
        group=group,
        name=f"{group}-{name}",
        job_type=name.partition("-")[0],
        config=public_config(settings),
        reinit="create_new",
        settings=wandb.Settings(**QUIET),  # type: ignore[arg-type]
    )
    offline: dict[str, Any] = own | {"mode": "offline"}
    try:
        session = begin(**(offline if UNREACHABLE in run.missing else own))
    except wandb.Error:
        run.note_missing(UNREACHABLE)
        session = begin(**offline)
    with session:
        yield [WandbLogger(experiment=session, save_dir=run.folder)]
