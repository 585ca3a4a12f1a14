"""The only door to W&B for tables and pictures, and the privacy rule that guards it."""

import io
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightning.pytorch.loggers import Logger, WandbLogger
from matplotlib.figure import Figure

from explain.figures.style import render

FEWEST_PATIENTS = 10


class Dashboard:
    """Summaries need `FEWEST_PATIENTS` patients, and individuals need public data.

    The rule is the same offline, because offline runs get synced later.
    """

    def __init__(
        self, loggers: Iterable[Logger], public: bool, prefix: str, step: int | None
    ) -> None:
        self.logger = next((each for each in loggers if isinstance(each, WandbLogger)), None)
        self.public, self.prefix, self.step = public, prefix, step

    def allows(self, patients: Any) -> Any:
        """Whether something that rests on so many patients may be shown. Also for columns."""
        return (patients >= FEWEST_PATIENTS) | self.public

    @staticmethod
    def anonymous(points: pd.DataFrame) -> pd.DataFrame:
        """The seed is no secret, so only a fresh shuffle keeps the order from naming patients."""
        points = points.drop(
            columns=["id", "case", "hour", "recording", "start", "end"], errors="ignore"
        )
        return points.sample(frac=1, random_state=np.random.default_rng())

    def numbers(self, key: str, values: Mapping[str, Any], patients: int) -> None:
        self._log(patients, lambda: flatten(values, key))

    def table(self, key: str, table: pd.DataFrame, patients: int) -> None:
        self._log(patients, lambda: {key: _table(table)})

    def bars(self, key: str, values: pd.Series, patients: int) -> None:
        def chart() -> dict[str, Any]:
            import wandb

            table = _table(pd.DataFrame({"name": values.index, "value": values.to_numpy()}))
            return {key: wandb.plot.bar(table, "name", "value", title=f"{self.prefix}/{key}")}

        self._log(patients, chart)

    def figure(self, key: str, draw: Callable[[], Figure], patients: int) -> None:
        def image() -> dict[str, Any]:
            import PIL.Image
            import wandb

            return {key: wandb.Image(PIL.Image.open(io.BytesIO(render(draw(), "png"))))}

        self._log(patients, image)

    def model(self, folder: Path, name: str) -> None:
        if self.logger is not None and self.public:
            self.logger.experiment.log_artifact(str(folder), name=name, type="model")

    def _log(self, patients: int, make: Callable[[], Mapping[str, Any]]) -> None:
        if self.logger is not None and self.allows(patients):
            entries = {f"{self.prefix}/{key}": value for key, value in make().items()}
            self.logger.log_metrics(entries, self.step)


def flatten(values: Mapping[str, Any], prefix: str) -> dict[str, float]:
    """The numbers in nested mappings, under keys such as `prefix/auroc/low`."""
    flat: dict[str, float] = {}
    for name, value in values.items():
        key = prefix if name == "value" else f"{prefix}/{name}"
        if isinstance(value, Mapping):
            flat |= flatten(value, key)
        elif isinstance(value, int | float):
            flat[key] = float(value)
    return flat


def _table(table: pd.DataFrame) -> Any:
    import wandb

    return wandb.Table(dataframe=table.astype(object).where(table.notna(), None))
