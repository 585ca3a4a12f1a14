"""Overrides -> checked settings. Hydra composes the groups and parses values.

Text and lists of names do not go through its grammar, so a path or a column may hold any character.
"""

import inspect
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import DictConfig, ListConfig, OmegaConf, StringNode, open_dict
from omegaconf.errors import OmegaConfBaseException

from datamodules.core.errors import InputError, suggest
from explain.methods.catalogue import CAPTUM, TITLES
from wardlight.config import backbones
from wardlight.config.settings import DATA_SETTINGS, Settings
from wardlight.inference import pretrained

CONFIGS = Path(__file__).parents[2] / "configs"
OWN_MAPPING = "mapping.yaml"
"""The copy of a user's mapping that a model folder carries."""
CUSTOM = "custom"
"""The group's choice for a model that is not the zoo's."""
GROUPS = ("experiment", "model")
PATHS = (
    "data.path", "data.test_path", "data.stays", "data.test_stays", "data.task",
    "run_dir", "resume",
)  # fmt: skip
OWN_TRAINER_KEYS = (
    "logger",
    "callbacks",
    "plugins",
    "use_distributed_sampler",
    "fast_dev_run",
    "default_root_dir",
)
AT_LEAST_ONE = (
    "folds", "cases", "samples", "simulated_cases", "prefix", "positions", "batch_size", "horizon",
    "patience", "trees", "members", "embedding_size", "filters", "prototypes", "depth", "steps",
    "min_leaf", "max_rows", "hidden_size", "projection_size", "num_nodes", "devices",
    "rows_per_tree",
)  # fmt: skip
BY_COLUMN = ("data.labels.", "data.units.")
CHOICES = {
    "data.date_order": (None, "dmy", "mdy"),
    "wandb.mode": ("offline", "online", "disabled"),
    "finetune.freeze": ("auto", "none", "gradual", "encoder"),
    "data.target_type": (None, "classes", "number", "survival"),
    "data.decimal": (None, ".", ","),
}

ConfigStore.instance().store("settings", Settings)
for _node in DATA_SETTINGS:
    ConfigStore.instance().store(f"{_node.kind}_settings", _node, group="data")


def options(group: str) -> dict[str, str]:
    """The choices in a group, each with the comment that describes it."""
    return {
        file.stem: file.read_text(encoding="utf-8").splitlines()[1].removeprefix("# ")
        for file in sorted((CONFIGS / group).glob("*.yaml"))
        if file.stem != CUSTOM
    }


def parse(arguments: Sequence[str]) -> dict[str, str]:
    """`key=value`, also with Hydra's `+` or a W&B agent's `--` in front."""
    for argument in arguments:
        if "=" not in argument:
            raise InputError(f"'{argument}' is no setting. Write key=value, such as seed=1.")
    pairs = (argument.partition("=") for argument in arguments)
    return {key.lstrip("+-").strip(): value for key, _, value in pairs}


def flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def read_saved(file: Path, given: Mapping[str, Any]) -> dict[str, Any]:
    """A run's `config.yaml`, as overrides under those that are `given`."""
    try:
        saved = dict(flat(yaml.safe_load(file.read_text(encoding="utf-8"))))
        name = saved.pop("model.name")
        # A file that a run wrote ends with this key.
        if "data.simulated_cases" in saved and not isinstance(saved["test"], bool):
            raise ValueError
    except (OSError, ValueError, KeyError, AttributeError, yaml.YAMLError) as error:
        raise InputError(f"{file} is missing, cut short, or no run's configuration.") from error
    if name in options("model"):
        # A setting that a run does not name has the model's own default, and not a tuned one.
        plain = yaml.safe_load((CONFIGS / "model" / f"{name}.yaml").read_text("utf-8"))["model"]
        if "data.simulated_cases" in saved:
            from zoo.saving import UNSTATED

            plain |= UNSTATED.get(name, {})
        saved = {f"model.{key}": v for key, v in plain.items() if key != "name"} | saved
    elif "model" not in given:
        raise InputError(
            f"{file.parent} is of your own model, and a saved folder never imports code. If you "
            f"trust it, name it again: model={name}"
        )
    return {"model": name} | saved | dict(given)


def dump(settings: Settings, paths: bool = True) -> str:
    """Everything needed to run it again. A model folder travels, so its copy has no paths."""
    saved = {k: v for k, v in asdict(settings).items() if k not in ("run_dir", "resume")}
    if not paths:
        saved["pretrained"], saved["model"]["name"] = None, Path(saved["model"]["name"]).name
        if Path(str(saved["model"].get("backbone"))).is_absolute():
            saved["model"]["backbone"] = Path(saved["model"]["backbone"]).name
        saved["trainer"]["max_epochs"] = saved["trainer"]["max_epochs"] or 1
        if Path(saved["data"].get("mapping") or "").suffix:
            saved["data"]["mapping"] = OWN_MAPPING
        saved["data"] = {k: v for k, v in saved["data"].items() if f"data.{k}" not in PATHS}
    return yaml.safe_dump(saved, sort_keys=False, allow_unicode=True)


def configure(overrides: Mapping[str, Any]) -> Settings:
    """Text is read as on the command line. `config` and `resume` start from saved settings."""
    given = dict(overrides)
    if given.get("resume") not in (None, "None", "null"):
        given = _resumed(given)
    elif "config" in given:
        given = read_saved(Path(given.pop("config")).expanduser(), given)
    if given.get("pretrained") not in (None, "None", "null") and given.get("resume") is None:
        given = _with_pretrained(given)
    own, code = given.get("model"), _own_code(given.get("model"))
    chosen = {group: str(given.pop(group)) for group in GROUPS if group in given}
    for group, name in chosen.items():
        if code and group == "model":
            chosen[group] = CUSTOM
        elif name not in options(group):
            raise InputError(f"There is no {group} '{name}'. {suggest(name, options(group))}")
    try:
        with initialize_config_dir(str(CONFIGS), version_base="1.3"):
            config = compose("config", [f"{group}={name}" for group, name in chosen.items()])
    except (HydraException, OmegaConfBaseException) as error:
        reason = " ".join(str(error).split()[:40])
        raise InputError(f"A file in {CONFIGS} is wrong: {reason}") from error
    known = dict(flat(cast(dict[str, Any], OmegaConf.to_container(config))))
    free = {key: given.pop(key) for key in list(given) if code and key.startswith("model.")}
    for key, value in given.items():
        _set(config, known, key, value)
    asked = cast(Settings, OmegaConf.to_object(config))
    if not code:
        for key, value in backbones.settled(asked, given, CONFIGS / "tuned/backbone").items():
            _set(config, known, key, value)
    settings = cast(Settings, OmegaConf.to_object(config))
    if own is None and settings.data.kind == "table" and settings.data.target_time:
        # A forest ranks survival times less well, on the validation patients of each public set.
        return configure({**overrides, "model": "boosting"})
    _check(settings)
    if code:
        settings.code, settings.source = code, own if isinstance(own, str) else None
        settings.model = {"name": settings.source or f"{code.__module__}:{code.__name__}"}
        settings.model |= {key.removeprefix("model."): _parsed(v) for key, v in free.items()}
        if "explain" not in given and not hasattr(code, "get_params"):
            settings.explain = ["ig"]
    return settings


def _own_code(model: Any) -> type | None:
    if isinstance(model, str) and ("." in model or ":" in model):
        from zoo.core.custom import find_class

        return find_class(model)
    if not isinstance(model, str | type | None):
        raise InputError("model takes a name or a class. Give its settings as 'model.NAME=VALUE'.")
    return model if isinstance(model, type) else None


def _parsed(value: Any) -> Any:
    """As Hydra reads a value. What its grammar has no place for is text."""
    if not isinstance(value, str):
        return list(value) if isinstance(value, tuple) else value
    try:
        override = OverridesParser.create().parse_override(f"value={value}")
    except HydraException:
        return value
    return value if override.is_sweep_override() else None if value == "None" else override.value()


def _with_pretrained(given: dict[str, Any]) -> dict[str, Any]:
    name, experiment = (
        os.fspath(given["pretrained"]),
        {k: given[k] for k in ("experiment",) if k in given},
    )
    fixed = pretrained.inherited(
        name, configure(experiment).data.kind, _own_code(given.get("model")), given.get("model")
    )
    for key, value in fixed.items():
        if (
            key in given
            and _read(given[key], isinstance(value, str), isinstance(value, list)) != value
        ):
            raise InputError(f"{name} has {key}={value}, which cannot change. Leave it out.")
    path = name if name in pretrained.shipped() else Path(name).expanduser().absolute()
    return pretrained.study(name, given) | given | fixed | {"pretrained": str(path)}


def _resumed(given: dict[str, Any]) -> dict[str, Any]:
    folder = Path(given["resume"]).expanduser()
    saved = read_saved(folder / "config.yaml", {k: given[k] for k in ("model",) if k in given})
    before = dict(flat(asdict(configure(saved))))
    after = dict(flat(asdict(configure(saved | given | {"resume": None}))))
    stored = yaml.safe_load((folder / "config.yaml").read_text(encoding="utf-8"))["model"]["name"]
    if re.split("[.:]", stored)[-1] != re.split("[.:]", after["model.name"])[-1]:
        before["model.name"] = stored
    for key, value in after.items():
        if before.get(key) != value and key not in ("run_dir", "trainer.enable_progress_bar"):
            raise InputError(
                f"resume goes on with the run's own settings, and {key} differs. Leave it out, "
                f"or start a new run with config={folder / 'config.yaml'}."
            )
    return saved | given | {"resume": folder}


def _set(config: DictConfig, known: Mapping[str, Any], key: str, value: Any) -> None:
    if key.startswith(BY_COLUMN) and key.split(".")[1] in config.data:
        _, kind, column = key.split(".", 2)
        with open_dict(config.data[kind]) as names:
            names[column] = str(_read(str(value), True, False)).replace("${", r"\${")
        return
    if key not in known and key not in _trainer_keys(key):
        raise InputError(f"There is no setting '{key}'. {suggest(key, [*known, *GROUPS])}")
    if key in PATHS and not isinstance(value, str | os.PathLike | None):
        raise InputError(f"{key} takes a path, since a run can be resumed. Save the data first.")
    parent, _, name = key.rpartition(".")
    section = OmegaConf.select(config, parent) if parent else config
    default = known.get(key)
    try:
        node = section._get_node(name) if key in known else None
        if value is not None or default is not None:
            value = _read(value, isinstance(node, StringNode), isinstance(node, ListConfig))
        is_own_mapping = key == "data.mapping" and value is not None and Path(value).suffix
        if (key in PATHS and value is not None) or is_own_mapping:
            value = str(Path(value).expanduser().absolute())
        if isinstance(value, str):
            value = value.replace("${", r"\${")
        if parent.startswith(("model", "encoder", "explainer.")) and not _same_kind(
            name, value, default
        ):
            raise ValueError
        OmegaConf.update(config, key, value, merge=False, force_add=True)
    except (OmegaConfBaseException, ValueError, TypeError, yaml.YAMLError) as error:
        like = "" if default is None else f" Give a value like its default, {default}."
        raise InputError(f"{key} cannot be '{value}'.{like}") from error


def _read(value: Any, is_text: bool, is_list: bool) -> Any:
    if not isinstance(value, str):
        return [] if value is None and is_list else value
    if is_list:
        words = value.strip().removeprefix("[").removesuffix("]")
        if value.lower() in ("none", "null"):
            return []
        quoted = "'" in words or '"' in words
        items = yaml.load(f"[{words}]", yaml.BaseLoader) if quoted else words.split(",")
        return [item.strip() for item in items if item.strip()]
    if value in ("null", "None"):
        return None
    if is_text:
        return value[1:-1] if len(value) > 1 and value[0] == value[-1] in "'\"" else value
    return _parsed(value)


def _same_kind(name: str, value: Any, default: Any) -> bool:
    if default is None:
        return value is None or isinstance(value, str if name == "layer" else int | float)
    return type(value) is type(default) or (type(default), type(value)) == (float, int)


def _trainer_keys(key: str) -> list[str]:
    if not key.startswith("trainer."):
        return []
    from lightning.pytorch import Trainer

    names = inspect.signature(Trainer).parameters
    return [f"trainer.{name}" for name in names if name not in OWN_TRAINER_KEYS]


def _check(settings: Settings) -> None:
    for key, value in flat(asdict(settings)):
        name = key.rpartition(".")[2]
        if key in CHOICES and value not in CHOICES[key]:
            allowed = " or ".join(f"'{choice}'" for choice in CHOICES[key] if choice)
            raise InputError(f"{key} cannot be '{value}'. Give {allowed}.")
        if type(value) in (int, float) and not (key.startswith("trainer.") and value == -1):
            least = 1 if name in AT_LEAST_ONE else 0
            if not value >= least:
                raise InputError(f"{key} cannot be {value}. Give {least} or more.")
        if not key.startswith(BY_COLUMN) and name.endswith(("dropout", "_share")) and value >= 1:
            raise InputError(f"{key} is a share and cannot be {value}. Give less than 1.")
    settings.explain = [name for name in dict.fromkeys(settings.explain) if name != "none"]
    for name in settings.explain:
        if name not in TITLES and not name.startswith(CAPTUM):
            raise InputError(f"There is no explainer '{name}'. {suggest(name, TITLES)}")
    if settings.is_external and (settings.pretrained is None or settings.folds > 1):
        raise InputError(
            "trainer.max_epochs=0 scores a model as it is. Set pretrained, and no folds."
        )
    if settings.data.split and settings.data.test_path:
        raise InputError("data.split and data.test_path both choose the test set. Drop one.")
    if settings.folds > 1 and settings.data.test_path:
        raise InputError("data.test_path is the whole test set, so there are no folds. Drop one.")
    if not (
        settings.data.test_share
        or settings.folds > 1
        or settings.data.test_path
        or settings.is_external
    ):
        raise InputError("data.test_share=0 leaves nothing to score. Give more, or data.test_path.")
