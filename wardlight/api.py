"""The Python API. Heavy libraries load only when a function needs them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from wardlight.run.folder import Run

if TYPE_CHECKING:
    import pandas as pd

    from datamodules.core.source import Data
    from wardlight.comparison.result import Comparison
    from wardlight.comparison.sides import Given
    from wardlight.inference.predictor import Predictor

SEARCH_FLAGS = ("-m", "--multirun")


def train(*overrides: str | Mapping[str, Any] | pd.DataFrame, **settings: Any) -> Run:
    """Train, score, explain and report, as `python train.py` does.

    `train("data.path=stays", seed=1)` and `train(data={"path": "stays"}, seed=1)` are the same.
    A DataFrame may stand for any path, or come first for `data.path`, and `model` may be a class.
    `train("-m", "model.hidden_size=20,40")` is a grid search, and a range such as
    "encoder.variable_dropout=interval(0,0.5)" is tuned with Optuna.
    """
    from wardlight.config.compose import configure
    from wardlight.run import frames
    from wardlight.search.plan import is_search

    given = [{"data.path": each} if frames.is_frame(each) else each for each in overrides]
    merged = _merged(*(each for each in given if each not in SEARCH_FLAGS), settings)
    with TemporaryDirectory() as scratch:
        merged = frames.as_files(merged, Path(scratch))
        if is_search(merged, any(each in SEARCH_FLAGS for each in given)):
            from wardlight.search.workflow import search

            return search(merged)
        checked = configure(merged)
        from wardlight.run.workflow import run

        return run(checked)


def pretrain(
    *sources: str | os.PathLike[str] | Mapping[str, Any], out: str | os.PathLike[str]
) -> Path:
    """Pretrain on ICU stays, as `icu-base` was. Each path may be followed by its own settings.

    `pretrain("ours", "theirs", "labels=false", out="base")` makes weights for `pretrained="base"`.
    """
    from wardlight.run import pretraining

    return pretraining.pretrain(sources, Path(out))


def load(
    folder: str | os.PathLike[str] | None = None, /, *overrides: str, **settings: Any
) -> Predictor:
    """Open pretrained weights by name, a run folder or its `model/`.

    Overrides are `data.*`, `explain` and `explainer.*`, and `model` to name your own code again.
    """
    from wardlight.inference.predictor import Predictor
    from wardlight.inference.pretrained import locate

    return Predictor.open(
        locate(os.fspath(folder or settings.pop("model"))), _merged(*overrides, settings)
    )


def sofa(source: Data, *overrides: str, stays: Data | None = None, **settings: Any) -> pd.DataFrame:
    """Each organ's SOFA score over the last 24 h, at every hour of every stay in an ICU source."""
    from datamodules.icu.source import IcuSource
    from wardlight.config.compose import configure
    from wardlight.run.sources import from_settings

    data = configure(_merged(*overrides, settings, {"experiment": "icu"})).data
    return from_settings(IcuSource, data).sofa(source, data.stays if stays is None else stays)


def labels(
    source: Data, *overrides: str, stays: Data | None = None, **settings: Any
) -> pd.DataFrame:
    """Each ICU stay's `id`, and the `onset` of `data.outcome` in hours since admission, if any."""
    from datamodules.icu.source import IcuSource
    from wardlight.config.compose import configure
    from wardlight.run.sources import from_settings

    data = configure(_merged(*overrides, settings, {"experiment": "icu"})).data
    return from_settings(IcuSource, data).onsets(source, data.stays if stays is None else stays)


def compare(
    *sides: Given | Mapping[str, Given | Sequence[Given]],
    out: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Comparison:
    """Runs on the same test patients side by side, each against the first.

    A side is a run or its folder, or an existing score: "sofa", a column of the run's data,
    "FILE:COLUMN", or a Series indexed by id. `compare({"LSTM": run, "SOFA": "sofa"})` names them.
    `data.*` settings say how a file of scores is read, and `out` is a new folder for the report.
    """
    from wardlight.comparison.result import Comparison
    from wardlight.comparison.sides import gather

    named: list[tuple[str | None, Given]] = []
    for each in sides:
        if isinstance(each, Mapping):
            for name, own in each.items():
                named += [(name, one) for one in (own if isinstance(own, list | tuple) else [own])]
        elif isinstance(each, str) and each.startswith("data.") and "=" in each:
            settings |= _merged(each)
        else:
            named += [(None, one) for one in (each if isinstance(each, list | tuple) else [each])]
    comparison = Comparison.of(gather(named, _merged(settings)))
    if out is not None:
        comparison.save(out)
    return comparison


def _merged(*overrides: str | Mapping[str, Any]) -> dict[str, Any]:
    from wardlight.config.compose import flat, parse

    merged: dict[str, Any] = {}
    for each in overrides:
        merged |= parse([each]) if isinstance(each, str) else dict(flat(each))
    return merged
