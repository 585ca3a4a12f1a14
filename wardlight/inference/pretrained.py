"""Where a trained model is found: by the name of shipped weights, or by its path."""

import inspect
import json
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from datamodules.core.errors import InputError, suggest

if TYPE_CHECKING:
    from zoo.core.model import Model

WEIGHTS = Path(__file__).parents[2] / "zoo" / "weights"


def shipped() -> dict[str, str]:
    """Each name, with the title of its model card."""
    return {
        card.parent.name: card.read_text("utf-8").partition("\n")[0].removeprefix("# ")
        for card in sorted(WEIGHTS.glob("*/README.md"))
    }


def locate(model: str | Path) -> Path:
    """A model's folder, or a checkpoint file."""
    if str(model) in shipped():
        return WEIGHTS / model
    path = Path(model).expanduser().absolute()
    if not path.exists():
        hint = suggest(str(model), shipped())
        raise InputError(f"'{model}' is no folder, and no pretrained model. {hint}")
    folder = path / "model" if (path / "model").is_dir() else path
    if path.suffix != ".ckpt" and not (folder / "model.json").is_file():
        raise InputError(f"{path} holds no model. Give a finished run's folder, or its model/.")
    return folder


def study(model: str, given: Collection[str]) -> dict[str, Any]:
    """When and what an ICU model predicts, as defaults for a run that starts from it."""
    folder = locate(model)
    if not (folder / "columns.json").is_file() or "data.task" in given:
        return {}
    task = json.loads((folder / "columns.json").read_text("utf-8"))["task"]
    data = yaml.safe_load((folder / "config.yaml").read_text("utf-8"))["data"]
    found = {"at": task["at"]} if task.get("at") else {}
    if data.get("outcome") and not {"data.outcome", "data.target", "data.target_time"} & {*given}:
        found |= {key: data[key] for key in ("outcome", "stage", "horizon", "target_type")}
    return {f"data.{key}": value for key, value in found.items()}


def refuse_unlabelled(model: Model, title: str) -> None:
    from zoo.multitask import NO_OUTCOME

    if model.task.outcome == NO_OUTCOME:
        raise InputError(
            f"{title} was pretrained without labels, so it predicts nothing yet. Fine-tune it "
            "first, by giving it to a training run as pretrained."
        )


def _for_student(teacher: Model, student: str) -> dict[str, Any]:
    """The sizes with which another architecture can take over the teacher's LSTM, if any can."""
    from zoo import saving

    sizes = ("hidden_size", "projection_size")
    if not set(sizes) <= set(inspect.signature(saving.architecture(student)).parameters):
        return {}
    found = {f"model.{key}": teacher.hparams[key] for key in sizes}
    return found | {"encoder.summaries": teacher.encoder.summaries}


def inherited(model: str, kind: str, code: type | None, asked: Any = None) -> dict[str, Any]:
    """The settings that shape a pretrained model. Rates and penalties are the new run's own.

    `asked` is the run's own `model`, which beside a `Multitask` may be any.
    """
    from zoo import saving
    from zoo.multitask import Multitask

    loaded = saving.load(locate(model), code)
    task, own = loaded.schema.task, loaded.hparams
    if task.kind != kind and (task.kind, kind, loaded.differentiable) != (
        "table",
        "event_log",
        False,
    ):
        raise InputError(
            f"{model} reads {task.kind} data, not {kind} data. Use experiment={task.kind}."
        )
    if isinstance(loaded, Multitask) and asked not in (None, loaded.name):
        return {} if code else _for_student(loaded, asked)
    found = {f"model.{key}": value for key, value in own.items() if key != "encoder"}
    found |= {f"encoder.{key}": value for key, value in (own["encoder"] or {}).items()}
    found = {
        k: v
        for k, v in found.items()
        if type(v) in (int, list)
        or k == "model.backbone"
        or (loaded.is_custom and type(v) in (str, bool))
    }
    found |= {} if loaded.is_custom else {"model": loaded.name}
    fixed = task.fixed_settings | (
        {"colour": len(loaded.schema.series) > 1} if kind == "images" else {}
    )
    return found | {f"data.{key}": value for key, value in fixed.items()}
