"""Building a model by name, and the saved folder: JSON and safetensors, nothing executable."""

import hashlib
import importlib
import inspect
import json
import pickle
import pkgutil
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from datamodules.core.errors import InputError, suggest
from datamodules.core.schema import Schema
from zoo.core.custom import wrap
from zoo.core.model import Model

FORMAT_VERSION = 2
UNSTATED: dict[str, dict[str, Any]] = {"sofa_concept": {"version": 1}}
"""The settings of a model that was stored before they existed, where the default is another."""
DAMAGE = (
    OSError, EOFError, ValueError, LookupError, TypeError, RuntimeError, pickle.UnpicklingError,
    safetensors.SafetensorError,
)  # fmt: skip


def architecture(name: str) -> type[Model]:
    """The model that `zoo/<name>.py` defines."""
    if name in (module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])):
        module = importlib.import_module(f"zoo.{name}")
        for _, found in inspect.getmembers(module, inspect.isclass):
            own = found.__module__ == module.__name__
            if own and issubclass(found, Model) and not inspect.isabstract(found):
                return found
    raise InputError(f"There is no model '{name}'. `wardlight list` shows the models.")


def build(name: str | type, /, schema: Schema, **settings: Any) -> Model:
    """A model of the zoo by its name, or a user's own by its class."""
    if isinstance(name, type):
        return wrap(name, schema, **settings)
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
        "custom": model.is_custom,
        "settings": model.hparams,
        "schema": model.schema.to_dict(),
    }
    return dict(json.loads(json.dumps(described)))


def save(model: Model, folder: str | Path) -> None:
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    arrays = model.fixed_arrays() | model.state_dict()
    arrays = {name: array.cpu().contiguous().clone() for name, array in arrays.items()}
    weights = safetensors.torch.save(arrays)
    (folder / "weights.safetensors").write_bytes(weights)
    described = describe(model) | {"sha256": hashlib.sha256(weights).hexdigest()}
    (folder / "model.json").write_text(json.dumps(described, indent=1))


def load(path: str | Path, code: type | None = None) -> Model:
    """From a model folder, or from a checkpoint's best epoch, which is not yet calibrated.

    A folder never causes an import. For a model that is not the zoo's, `code` is its class.
    """
    with whole(path := Path(path)):
        if path.is_file():
            checkpoint = migrated(torch.load(path, "cpu", weights_only=True))
            described, state = checkpoint["wardlight"], checkpoint["state_dict"].items()
            _check_version(described, path)
            latest = {k.removeprefix("model."): v for k, v in state if k.startswith("model.")}
            arrays = described["best"]["weights"] or latest
        else:
            described = json.loads((path / "model.json").read_text())
            _check_version(described, path)
            weights = (path / "weights.safetensors").read_bytes()
            if described.get("sha256") not in (None, hashlib.sha256(weights).hexdigest()):
                raise ValueError
            arrays = _migrated(safetensors.torch.load(weights), described)
        with torch.random.fork_rng(devices=[]):
            schema = Schema.from_dict(described["schema"])
            model = build(_named(described, code, path), schema, **_settings(described))
        if model.is_custom:
            _check_fit(model, arrays, path)
        model.load_state_dict(arrays)
    return model.eval().requires_grad_(False)


def _named(described: dict[str, Any], code: type | None, path: Path) -> str | type:
    name: str = described["model"]
    if not described.get("custom"):
        return name
    if code is None or code.__name__ != name:
        raise InputError(
            f"{path} holds the weights of {name}, and a saved folder never imports code. If you "
            f"trust that class, name it: model=FILE.py:{name}, or model=package.module:{name}."
        )
    return code


def _check_fit(model: Model, arrays: dict[str, Tensor], path: Path) -> None:
    own = model.state_dict()
    for name in sorted(own.keys() | arrays.keys()):
        if (
            name not in own
            or name not in arrays
            or (own[name].numel() and own[name].shape != arrays[name].shape)
        ):
            raise InputError(
                f"{model.name} has changed since {path} was trained: '{name}' no longer fits. "
                "Name the code as it was then."
            )


def migrated(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint with its arrays as this release names them."""
    described, state = checkpoint["wardlight"], dict[str, Tensor]()
    for copy in ("learner.", "model."):
        own = {
            k.removeprefix(copy): v
            for k, v in checkpoint["state_dict"].items()
            if k.startswith(copy)
        }
        state |= {copy + name: array for name, array in _migrated(own, described).items()}
    weights = described["best"]["weights"]
    best = described["best"] | {"weights": weights and _migrated(weights, described)}
    return checkpoint | {"state_dict": state, "wardlight": described | {"best": best}}


def _settings(described: dict[str, Any]) -> dict[str, Any]:
    unstated = {} if described.get("custom") else UNSTATED.get(described["model"], {})
    return unstated | dict(described["settings"])


def _migrated(arrays: dict[str, Tensor], described: dict[str, Any]) -> dict[str, Tensor]:
    if described["model"] in ("sofa_concept", "organ_additive") and not described.get("custom"):
        # Their forecast of respiration did not always start from the blood gases.
        arrays = {"gases.weight": torch.zeros(())} | arrays
    if described["format_version"] == 1:
        # Calibration and the threshold became the outcome's, which the concept net now has too.
        renamed = {
            re.sub(r"^(platt\.|(?=threshold$))", "outcome.", k): v for k, v in arrays.items()
        }
        return {"outcome.slope": torch.ones(()), "outcome.offset": torch.zeros(1)} | renamed
    return arrays


def _check_version(described: dict[str, Any], path: Path) -> None:
    if described["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format_version {described['format_version']}, and this release reads up "
            f"to {FORMAT_VERSION}. Upgrade Wardlight."
        )


@contextmanager
def whole(path: Path) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        needs = (
            "" if path.is_file() else " It needs model.json and weights.safetensors from one run."
        )
        raise InputError(
            f"{path} is damaged, or is not a whole model ({type(error).__name__}).{needs} "
            "Copy it again."
        ) from error
