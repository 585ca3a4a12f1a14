"""The run folder."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datamodules.core.errors import InputError
from datamodules.io.storage import private_folder, write_json

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from datamodules.core.task import Task
    from explain.results import Explanations

INCOMPLETE = 3
"""The exit status of a run that has its model and scores, but lacks something else."""


@dataclass(frozen=True)
class Run:
    """A run folder. It can be passed wherever a path can."""

    folder: Path

    def __fspath__(self) -> str:
        return str(self.folder)

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def metrics(self) -> dict[str, Any]:
        return dict(self._read("metrics.json", _json))

    @property
    def predictions(self) -> pd.DataFrame:
        import pandas as pd

        return self._read("predictions.parquet", pd.read_parquet)

    @property
    def task(self) -> Task:
        """What was predicted. Unlike the model, it can be read without a user's own code."""
        from datamodules.core.task import Task

        return Task.from_dict(self._read("model/model.json", _json)["schema"]["task"])

    @property
    def explanations(self) -> Explanations:
        """Those of the test cases."""
        from explain.results import Explanations
        from zoo import saving

        if not self.metrics["checks"]:
            raise InputError(f"{self.folder} has no explanations. Train with explain=[shap].")
        found = self._read("explanations", lambda _: Explanations.load(self.folder))
        # A user's own model opens only when they name its code. The pictures are then plainer.
        with suppress(InputError):
            found.model = saving.load(self.folder / "model")
        return found

    def plot(self, what: str = "scores") -> Figure:
        """The curves of the `scores`, the `flow` of participants, or the features' `importance`."""
        from wardlight.report.notebook import run_plot

        return run_plot(self, what)

    def _repr_html_(self) -> str | None:
        from wardlight.report.notebook import run_html

        return run_html(self) if (self.folder / "metrics.json").exists() else None

    @property
    def missing(self) -> list[str]:
        """What failed without costing the model or its scores."""
        file = self.folder / "checkpoints" / "missing.json"
        return list(json.loads(file.read_text())) if file.exists() else []

    def note_missing(self, what: str) -> None:
        write_json(
            self.folder / "checkpoints" / "missing.json", [*dict.fromkeys([*self.missing, what])]
        )

    def fold(self, number: int) -> Path:
        """Where one fold keeps its model and its results."""
        return self.folder / "folds" / str(number)

    def is_tested(self, number: int) -> bool:
        """Whether a fold has all its results, whole. If not, it can be tested again."""
        from pyarrow.parquet import read_metadata

        files = [self.fold(number) / "predictions.parquet", *self.fold(number).rglob("*.parquet")]
        try:
            for file in [*files, *self.fold(number).glob("*.json")]:
                (_json if file.suffix == ".json" else read_metadata)(file)
        except OSError, ValueError:
            return False
        return True

    def _read[T](self, name: str, read: Callable[[Path], T]) -> T:
        try:
            return read(self.folder / name)
        except (OSError, ValueError) as error:
            raise InputError(
                f"{self.folder / name} is missing or damaged. To write it again, delete the run's "
                f"report.html if it has one, and train with resume={self.folder}"
            ) from error


def _json(file: Path) -> Any:
    return json.loads(file.read_text(encoding="utf-8"))


def claim(folder: Path) -> Path:
    """Make a private folder for new results, unless something is in it already."""
    try:
        if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
            folder.mkdir(parents=True, exist_ok=True)
            # Only one of two processes that ask at the same moment can make this file.
            (folder / ".gitignore").touch(exist_ok=False)
            return private_folder(folder)
    except FileExistsError:
        pass
    raise InputError(f"{folder} is in use, and nothing is overwritten. Choose another folder.")


def new_run(run_dir: str | None, title: str) -> Run:
    if run_dir is not None:
        return Run(claim(Path(run_dir)))
    stem = Path("runs", f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{title}").absolute()
    for attempt in count(1):
        folder = stem.with_name(stem.name + (f"_{attempt}" if attempt > 1 else ""))
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return Run(private_folder(folder))
