"""Checked attributions, shared among the ranks and logged once."""

import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from callbacks.base import Explaining, Occasion
from callbacks.plain import Loader
from datamodules.io.storage import write_json
from explain.cases import explain_cases
from explain.figures import common as figures
from explain.kinds import case_panels
from explain.methods.base import Method, make_method
from explain.methods.catalogue import title_of
from explain.question import Question
from explain.results import Explanations
from explain.selection import choose
from zoo.core.model import Model

PATIENT_PANELS = 3


class Attributions(Explaining):
    """Explains up to `cases` cases with each method. The latest result stays in `result`.

    At test time these are the highest risks, the worst misses and a random sample. During training
    they are a random sample of validation cases at their last hour, the same in every epoch.
    """

    def __init__(
        self,
        methods: Sequence[str | type | Method] = ("ig",),
        folder: str | Path | None = None,
        cases: int = 64,
        every_n_epochs: int = 0,
        question: Question | None = None,
        seed: int = 0,
        progress: bool = True,
        **loader: Any,
    ) -> None:
        """For a plain module, `loader` has the keywords of `callbacks.plain.Loader`."""
        super().__init__(folder, every_n_epochs, Loader(**loader))
        self.methods = [each if isinstance(each, Method) else make_method(each) for each in methods]
        self.cases, self.question, self.seed = cases, question or Question(), seed
        self.progress = progress
        self.result: Explanations | None = None

    def check(self, model: Model) -> None:
        self.question.check(model)
        for method in self.methods:
            method.check(model, self.question)

    def run(self, occasion: Occasion) -> None:
        model, cohort, scored = occasion.model, occasion.collator.cohort, occasion.scored
        if not occasion.is_test and self.question.hour is None:
            scored = scored.drop_duplicates("case", keep="last")
        task = model.task
        chosen = choose(
            scored,
            cohort,
            task,
            self.question,
            self.cases,
            self.seed,
            occasion.is_test,
        )
        own = partial(
            explain_cases,
            model,
            occasion.collator.__getitem__,
            chosen.iloc[occasion.rank :: occasion.ranks],
            self.methods,
            self.question,
            self.seed,
            self.progress and occasion.rank == 0,
        )
        self.result = Explanations.join(
            [part for rank in occasion.from_each_rank(own) for part in rank]
        )
        self.result.model = model
        if occasion.folder is not None:
            self.result.save(occasion.folder)
            write_json(occasion.folder / "checks.json", self.result.summary())
        if occasion.rank == 0:
            self._log(occasion, self.result, chosen["id"].head(PATIENT_PANELS).tolist())

    def _log(self, occasion: Occasion, result: Explanations, panels: list[str]) -> None:
        board = occasion.dashboard
        board.explanations(result)
        # A user's own project has no report to show these.
        for method, checks in result.summary().items() if occasion.datamodule is None else ():
            if checks["beats_random"] is False:
                warnings.warn(f"{title_of(method)} did not beat a random ranking.", stacklevel=1)
            table = result.importance(method)
            if len(table := table[board.allows(table["patients"])]):
                draw = partial(figures.importance, table, checks["scale"], result.title(method))
                occasion.save_figure(f"explain/{method}/importance_plot", draw)
        drawn = {
            f"{name}/{number}": panel
            for number, case in enumerate(panels)
            for name, panel in case_panels(occasion.model, result, case)
        }
        for name, panel in drawn.items():
            occasion.save_figure(f"patients/{name}", panel)
        board.figures("patients/attributions", drawn, patients=1)
        board.table("patients/sentences", result.told(), patients=1)
