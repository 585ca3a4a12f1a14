"""What a search tries and for how long, and the file from which it is resumed."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, fields, replace
from itertools import product
from math import inf, prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from datamodules.core.errors import InputError, suggest
from datamodules.io.storage import write_text
from wardlight.config.compose import PATHS, configure, flat, options
from wardlight.config.settings import Settings

if TYPE_CHECKING:
    from wardlight.search.space import Axis

FILE = "search/plan.yaml"
TRIALS = 20
FOR_ANY_FOLDS = (
    "model.", "encoder.", "optimizer.", "finetune.", "trainer.",
    "data.batch_size", "data.smote", "data.select",
)  # fmt: skip
FOR_ONE_SPLIT = ("model", "data.positions")
PROCESSES = ("trainer.devices", "trainer.num_nodes", "trainer.strategy", "trainer.accelerator")
FREE_ON_RESUMING = ("search.trials", "search.minutes", "trainer.enable_progress_bar", "run_dir")

type Point = dict[str, Any]
"""A value for each key that is searched."""


@dataclass
class Budget:
    """The `search.*` keys."""

    trials: int | None = None
    """For each fold."""
    minutes: float | None = None
    """For all folds together."""
    prune: bool | None = None


def is_search(overrides: Mapping[str, Any], is_flagged: bool) -> bool:
    """Once a search has chosen its winner, its folder is resumed like any other run's."""
    if folder := _resumed(overrides):
        return (folder / FILE).exists() and not (folder / "config.yaml").exists()
    if not is_flagged and (keys := [key for key in overrides if key.startswith("search.")]):
        raise InputError(f"{keys[0]} is a setting of a search. Add -m, and a range to search.")
    return is_flagged


def _resumed(overrides: Mapping[str, Any]) -> Path | None:
    folder: Any = overrides.get("resume")
    return None if folder in (None, "None", "null") else Path(folder).expanduser().absolute()


@dataclass
class Plan:
    overrides: dict[str, Any]
    axes: dict[str, Axis]
    budget: Budget
    resumed: Path | None = None

    @classmethod
    def of(cls, overrides: Mapping[str, Any]) -> Plan:
        from wardlight.search.space import axis

        given = dict(overrides)
        given.pop("resume", None)
        if folder := _resumed(overrides):
            given = _read(folder, given)
        axes = {key: own for key, value in given.items() if (own := axis(key, value))}
        if not axes:
            raise InputError(
                "-m needs a key with several values, such as model.hidden_size=20,40 or "
                "'optimizer.learning_rate=interval(0.001,0.01)'."
            )
        plan = cls(given, axes, _budget(given), folder)
        # An interval's key keeps its default here, which shows whether it takes whole numbers.
        defaults = plan.settings({key: own.values[0] for key, own in axes.items() if own.values})
        known = dict(flat(asdict(defaults)))
        for key, own in axes.items():
            _check_searchable(key, defaults.folds)
            axes[key] = own.whole() if type(known.get(key)) is int else own
        return plan

    def settings(self, point: Point) -> Settings:
        fixed = {
            key: value
            for key, value in self.overrides.items()
            if key not in self.axes and not key.startswith("search.")
        }
        return configure(fixed | point)

    @property
    def size(self) -> float:
        return prod(len(own.values) or inf for own in self.axes.values())

    @property
    def trials(self) -> float:
        """A grid is tried whole, and with a budget in minutes there is no other limit."""
        unlimited = self.size < inf or self.budget.minutes
        return min(self.size, self.budget.trials or (inf if unlimited else TRIALS))

    @property
    def is_grid(self) -> bool:
        return self.trials == self.size < inf and not self.budget.minutes

    @property
    def prunes(self) -> bool:
        return not self.is_grid if self.budget.prune is None else self.budget.prune

    def grid(self) -> Iterator[Point]:
        for values in product(*(own.values for own in self.axes.values())):
            yield dict(zip(self.axes, values, strict=True))

    def samples(self) -> list[Point]:
        """A few points in which each choice and each end of a range occurs, to find mistakes."""
        extremes = {key: own.extremes for key, own in self.axes.items()}
        return [
            {key: values[min(place, len(values) - 1)] for key, values in extremes.items()}
            for place in range(max(map(len, extremes.values())))
        ]

    def anchored(self, settings: Settings) -> Plan:
        """With files named as `settings` name them, which holds in any working folder."""
        resolved, overrides = dict(flat(asdict(settings))), dict(self.overrides)
        for key, value in resolved.items():
            is_path = isinstance(value, str) and Path(value).is_absolute()
            if is_path and (key.startswith("data.") or key == "pretrained"):
                overrides[key] = value
        if "config" in overrides:
            overrides["config"] = Path(overrides["config"]).expanduser().absolute()
        return replace(self, overrides=overrides)

    def write(self, folder: Path) -> None:
        saved = {key: _plain(value) for key, value in self.overrides.items() if key != "run_dir"}
        write_text(folder / FILE, yaml.safe_dump(saved, sort_keys=False, allow_unicode=True))


def _plain(value: Any) -> Any:
    if isinstance(value, type):
        return f"{value.__module__}:{value.__name__}"
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _read(folder: Path, given: dict[str, Any]) -> dict[str, Any]:
    try:
        saved = dict(yaml.safe_load((folder / FILE).read_text("utf-8")))
    except (ValueError, TypeError, yaml.YAMLError) as error:
        raise InputError(f"{folder / FILE} is damaged. Start a new search.") from error
    model = saved.get("model", "")
    if "model" not in given and ("." in model or ":" in model):
        raise InputError(
            f"{folder} is of your own model, and a saved folder never imports code. If you trust "
            f"it, name it again: model={model}"
        )
    for key, value in given.items():
        before, now = str(saved.get(key)), str(_plain(value))
        if key in PATHS:
            now = str(Path(now).expanduser().absolute())
        elif key == "model" and model not in options("model"):
            before, now = (own.replace(".", ":").rpartition(":")[2] for own in (before, now))
        if before != now and key not in FREE_ON_RESUMING:
            raise InputError(
                f"resume goes on with the search's own settings, and {key} differs. Leave it out, "
                "or start a new search."
            )
    return saved | {key: value for key, value in given.items() if key not in PATHS}


def _budget(overrides: Mapping[str, Any]) -> Budget:
    known, config = [f"search.{own.name}" for own in fields(Budget)], OmegaConf.structured(Budget)
    for key, value in overrides.items():
        if not key.startswith("search.") or value in (None, "None", "null"):
            continue
        if key not in known:
            raise InputError(f"There is no setting '{key}'. {suggest(key, known)}")
        try:
            config[name := key.removeprefix("search.")] = value
            if name != "prune" and not config[name] > 0:
                raise ValueError
        except (OmegaConfBaseException, ValueError) as error:
            wanted = "true or false" if name == "prune" else "a number above 0, such as 20"
            raise InputError(f"{key} cannot be '{value}'. Give {wanted}.") from error
    return Budget(**config)


def _check_searchable(key: str, folds: int) -> None:
    if key in PROCESSES:
        raise InputError(f"{key} cannot be searched: all trials run in the same processes.")
    if not (key.startswith(FOR_ANY_FOLDS) or (folds == 1 and key in FOR_ONE_SPLIT)):
        raise InputError(
            f"{key} cannot be searched{' with folds' * (key in FOR_ONE_SPLIT)}: the settings "
            "would not be compared on the same patients. Start a run for each value."
        )
