"""Building a model by name, and the saved folder: JSON and safetensors, nothing executable."""

import importlib
import inspect
import json
import pkgutil
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from datamodules.errors import InputError, suggest
from datamodules.schema import Schema
from zoo.model import Model

FORMAT_VERSION = 1


def architecture(name: str) -> type[Model]:
    """The model that `zoo/<name>.py` defines."""
    if name in (module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])):
        module = importlib.import_module(f"zoo.{name}")
        for _, found in inspect.getmembers(module, inspect.isclass):
            own = found.__module__ == module.__name__
            if own and issubclass(found, Model) and not inspect.isabstract(found):
                return found
    raise InputError(f"There is no model '{name}'. `wardlight list` shows the models.")


def build(name: str, schema: Schema, **settings: Any) -> Model:
    constructor = architecture(name)
    accepted = list(inspect.signature(constructor).parameters)[1:]
    for key in settings:
        if key not in accepted:
            raise InputError(f"model={name} has no setting '{key}'. {suggest(key, accepted)}")
    return constructor(schema, **settings)


def describe(model: Model) -> dict[str, Any]:
    """All but the arrays, in plain types that `torch.load(weights_only=True)` accepts."""
    described = {
        "format_version": FORMAT_VERSION,
        "model": model.name,
        "settings": model.settings,
        "schema": model.schema.to_dict(),
    }
    return dict(json.loads(json.dumps(described)))


def save(model: Model, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.json").write_text(json.dumps(describe(model), indent=1))
    arrays = {name: array.cpu().contiguous() for name, array in model.state_dict().items()}
    save_file(arrays, folder / "weights.safetensors")


def load(folder: Path) -> Model:
    try:
        described = json.loads((folder / "model.json").read_text())
        if described["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{folder} has format_version {described['format_version']}, and this release "
                f"reads up to {FORMAT_VERSION}. Upgrade Wardlight."
            )
        with torch.random.fork_rng(devices=[]):
            schema = Schema.from_dict(described["schema"])
            model = build(described["model"], schema, **described["settings"])
        model.load_state_dict(load_file(folder / "weights.safetensors"))
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        raise InputError(
            f"{folder} is not a whole model folder ({type(error).__name__}). It needs model.json "
            "and weights.safetensors from one run. Copy it again."
        ) from error
    return model.eval().requires_grad_(False)
