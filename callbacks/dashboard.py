"""The only door to W&B for tables, charts and pictures, and the privacy rule that guards it."""

import io
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightning.pytorch.loggers import Logger, WandbLogger
from matplotlib.figure import Figure

from explain.figures.style import render
from explain.results import Explanations

FEWEST_PATIENTS = 10
MOST_BARS = 20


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

    def numbers(self, values: Mapping[str, float], patients: int) -> None:
        self._log(patients, lambda: {key: float(value) for key, value in values.items()})

    def table(self, key: str, table: pd.DataFrame, patients: int) -> None:
        self._log(patients, lambda: {key: _table(table)})

    def bars(self, key: str, values: pd.Series, patients: int) -> None:
        def chart() -> dict[str, Any]:
            import wandb

            table = _table(pd.DataFrame({"name": values.index, "value": values.to_numpy()}))
            return {key: wandb.plot.bar(table, "name", "value", title=f"{self.prefix}/{key}")}

        self._log(patients, chart)

    def line(self, key: str, table: pd.DataFrame, patients: int) -> None:
        """The columns are x, y, and if there are several lines their names."""

        def chart() -> dict[str, Any]:
            import wandb

            x, y, *names = table.columns
            stroke = names[0] if names else None
            return {key: wandb.plot.line(_table(table), x, y, stroke, f"{self.prefix}/{key}")}

        self._log(patients, chart)

    def figures(self, key: str, drawn: Mapping[str, Callable[[], Figure]], patients: int) -> None:
        """Pictures by their captions. However many there are, they are one panel."""

        def images() -> dict[str, Any]:
            import PIL.Image
            import wandb

            files = {name: io.BytesIO(render(draw(), "png")) for name, draw in drawn.items()}
            return {key: [wandb.Image(PIL.Image.open(f), caption=n) for n, f in files.items()]}

        if drawn:
            self._log(patients, images)

    def explanations(self, found: Explanations) -> None:
        """The methods are rows of tables, so that more of them make no more keys."""
        if self.logger is None:
            return
        checks, patients = found.summary(), found.cases["patient"].nunique()
        self.table("explain/checks", _rows(checks, "method"), patients)
        verdicts = [own["beats_random"] for own in checks.values()]
        if decided := [verdict for verdict in verdicts if verdict is not None]:
            self.numbers({"explain/beats_random": sum(decided) / len(decided)}, patients)
        table = pd.concat({method: found.importance(method) for method in checks}, names=["method"])
        table = table[self.allows(table["patients"])].reset_index()
        if len(table):
            self.table("explain/importance", table, patients)
            first = table[table["method"] == table["method"][0]].head(MOST_BARS).set_index("label")
            self.bars("explain/top_features", first["value"] + first["measuring"], patients)

    def concepts(self, found: Mapping[str, Any], patients: int) -> None:
        each = _rows(found.get("organs") or found["concepts"], "concept")
        self.table("concepts/each", each, patients)
        self.bars(
            "concepts/contributions", each.set_index("concept")["mean_contribution"], patients
        )
        if bypass := found.get("bypass"):
            self.numbers({"concepts/bypass": bypass["kept_by_constant_concepts"]}, patients)

    def model(self, folder: Path, name: str) -> None:
        if self.logger is not None and self.public:
            self.logger.experiment.log_artifact(str(folder), name=name, type="model")

    def _log(self, patients: int, make: Callable[[], Mapping[str, Any]]) -> None:
        if self.logger is not None and self.allows(patients):
            entries = {f"{self.prefix}/{key}": value for key, value in make().items()}
            self.logger.log_metrics(entries, self.step)


def _rows(entries: Mapping[str, Mapping[str, Any]], name: str) -> pd.DataFrame:
    """A row for each entry, and a column such as `sufficiency.gain.low` for each of its numbers."""
    table = pd.json_normalize([dict(entry) for entry in entries.values()])
    table = table.drop(columns="baseline", errors="ignore")
    table.insert(0, name, list(entries))
    return table


def _table(table: pd.DataFrame) -> Any:
    import wandb

    return wandb.Table(dataframe=table.astype(object).where(table.notna(), None))
