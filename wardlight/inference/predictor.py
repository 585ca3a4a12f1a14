"""A saved model, applied to new data."""

import json
import logging
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from datamodules.core.cohort import Cohort
from datamodules.core.collate import Collator
from datamodules.core.errors import InputError
from datamodules.core.schema import Schema
from datamodules.core.source import Data
from datamodules.io.storage import write_json
from datamodules.table.source import aligned
from wardlight.config.compose import OWN_MAPPING, configure, read_saved
from wardlight.config.settings import Settings
from wardlight.inference import carried, coverage
from wardlight.inference.misread import refuse_misread
from wardlight.inference.pretrained import refuse_unlabelled
from wardlight.run import assembly, sources
from wardlight.run.folder import claim
from wardlight.scoring.episodes import with_events
from zoo import saving
from zoo.core.model import Model
from zoo.core.predictions import joined, predict, prediction_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from explain.results import Explanations

CHANGEABLE = (
    "data.stays", "data.encoding", "data.decimal", "data.missing", "data.date_order", "data.sheet",
    "data.mapping", "data.names", "data.id", "data.case", "data.activity", "data.time",
    "data.positive", "data.limits", "data.trust", "data.repeats", "data.units", "explain", "seed",
)  # fmt: skip


@dataclass(repr=False)
class Predictor:
    model: Model
    settings: Settings
    columns: Schema
    """The columns of the training data, by which new data is read."""
    most_explained: int | None = None
    """`explainer.cases`, if it was given now. The training run's own limit does not carry over."""
    tested: carried.Tested = field(default_factory=carried.Tested)

    @classmethod
    def open(cls, folder: Path, overrides: Mapping[str, Any]) -> Predictor:
        if folder.is_file():
            raise InputError(f"{folder} is not yet calibrated. Give its run's model/ instead.")
        # What was trusted in the training file says nothing of this one.
        saved = read_saved(folder / "config.yaml", {"data.trust": [], **overrides})
        if saved.get("data.mapping") == OWN_MAPPING:
            saved["data.mapping"] = folder / OWN_MAPPING
        settings = configure(saved)
        model = saving.load(folder, settings.code)
        refuse_unlabelled(model, str(folder))
        for key in overrides:
            if not key.startswith(CHANGEABLE) and not (key == "model" and model.is_custom):
                raise InputError(f"{key} was fixed in training. Leave it out.")
        try:
            columns = Schema.from_dict(json.loads((folder / "columns.json").read_text()))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{folder / 'columns.json'} is damaged. Copy it again.") from error
        most = settings.explainer.cases if "explainer.cases" in overrides else None
        return cls(model, settings, columns, most, carried.read(folder))

    def __repr__(self) -> str:
        return f"Predictor({self.model.name}, which estimates {self.model.outcome.estimand})"

    def _repr_html_(self) -> str:
        from wardlight.report.notebook import model_html

        return model_html(self.model)

    def plot(self) -> Figure:
        """How a typical case's estimate follows each input, or else the sizes of the layers."""
        from wardlight.report.notebook import model_plot

        return model_plot(self.model)

    def predict(self, data: Data, stays: Data | None = None) -> pd.DataFrame:
        """A row for each case, or for each hour of each stay. `data` needs no labels.

        `attrs["remarks"]` says what was absent from the data, or unlike the training data.
        """
        cohort = self._read(data, stays)
        table = with_events(cohort.named(self._score(cohort, np.arange(len(cohort)))))
        table = coverage.without_unassessable(table, self.model.task, cohort)
        if isinstance(data, pd.DataFrame) and self.settings.data.kind == "table":
            table = aligned(table, data)
        table.attrs["remarks"] = cohort.notes
        return table

    def explain(
        self,
        data: Data,
        stays: Data | None = None,
        *,
        case: str | Sequence[str] | None = None,
        methods: Sequence[str] | None = None,
        hour: int | None = None,
        since: int | None = None,
        concept: str | None = None,
        by_event: bool = False,
        out: str | os.PathLike[str] | None = None,
    ) -> Explanations:
        """Explain the named cases, or else all of them, unless `explainer.cases` was given.

        `out` is a new folder for the tables and a report.
        """
        from explain.cases import explain_cases
        from explain.methods.base import methods_for
        from explain.methods.catalogue import PREFERRED
        from explain.question import Question
        from explain.results import Explanations
        from explain.selection import choose
        from explain.views.preferred import ActivationMaximization

        own, task, seed = self.settings.explainer, self.model.task, self.settings.seed
        asked = {"hour": hour, "since": since, "concept": concept, "by_event": by_event or None}
        question = Question(**{k: getattr(own, k) if v is None else v for k, v in asked.items()})  # type: ignore[arg-type]
        question.check(self.model)
        names = [methods] if isinstance(methods, str) else methods or self.settings.explain
        explainers = methods_for(self.model, names, vars(own)) or methods_for(
            self.model, ["shap"], vars(own)
        )
        maximiser = ActivationMaximization(**own.activation_maximization)
        if PREFERRED in names:
            maximiser.check(self.model)
        for explainer in explainers:
            explainer.check(self.model, question)

        cohort = self._read(data, stays)
        cases = _positions(cohort, case)
        scored = self._score(cohort, cases)
        most = len(cases) if case is not None else self.most_explained or len(cases)
        chosen = choose(scored, cohort, task, question, most, seed)
        if case is not None and len(short := np.setdiff1d(cases, chosen["case"])):
            name, last = cohort.ids[short[0]], cohort.lengths[short[0]] - 1
            raise InputError(f"'{name}' ends at hour {last}. Ask about an earlier hour.")
        remarks = list(cohort.notes)
        if len(chosen) < len(cases):
            remarks.append(_unexplained(len(chosen), len(cases), most, cohort.layout.task.cases))
            logging.getLogger("wardlight").warning(remarks[-1])
        folder = None if out is None else claim(Path(out))
        collator = Collator(cohort, self.model.schema)
        fetch = collator.__getitem__
        with warnings.catch_warnings():
            # In a notebook, importing shap asks for widgets that nothing here uses.
            warnings.filterwarnings("ignore", "IProgress not found")
            parts = explain_cases(self.model, fetch, chosen, explainers, question, seed, True)
        result = Explanations.join(parts)
        # In the data's own order, `to_shap` lines up with the user's table.
        order = pd.Index(cohort.ids).get_indexer(result.cases["id"]).argsort()
        result.cases, result.model = result.cases.iloc[order].reset_index(drop=True), self.model
        if question.concept is None and question.since is None and not question.by_event:
            result.model_checks = self.tested.checks
        result.cases.attrs["remarks"] = remarks
        if folder is not None:
            from wardlight.report import write_explanation_report

            result.save(folder)
            if PREFERRED in names:
                goals = maximiser.find(self.model, collator.batches(cases), cohort.ids.item, seed)
                write_json(folder / "preferred.json", goals)
            table = cohort.named(scored)
            write_explanation_report(
                folder,
                self.model,
                table,
                result,
                collator,
                case is not None or len(cases) == 1,
                remarks,
                self.tested.average,
            )
        return result

    def what_if(
        self, data: Data, stays: Data | None = None, *, organ: str, sofa: float | None = None
    ) -> pd.DataFrame:
        """Each hour's risk, and in `p_what_if` that with the organ's variables at reference.

        With `sofa`, that organ's forecast is set instead. It is the model's response, and not the
        effect of any treatment.
        """
        from explain.views.what_if import what_if

        if self.model.task.target_type != "classes":
            raise InputError("what_if needs a model of a yes-or-no outcome.")
        cohort, model = self._read(data, stays), self.model
        event, tables = f"p_{model.task.classes[-1]}", []
        for batch in Collator(cohort, model.schema).batches(np.arange(len(cohort))):
            batch = batch.to(model.device)
            changed = what_if(model, batch, organ, sofa)[batch.valid].cpu().numpy()
            table = prediction_table(model, model(batch), batch)[["case", "hour", event]]
            tables.append(table.assign(p_what_if=changed))
        return cohort.named(joined(tables))

    def _read(self, data: Data, stays: Data | None) -> Cohort:
        schema, settings = self.model.schema, self.settings
        stays = settings.data.stays if stays is None else stays
        cohort = sources.read(settings.data, _as_rows(data), _as_rows(stays), False, self.columns)
        given, known = ({f.name for f in s.series} for s in (cohort.layout, self.columns))
        if known and not given & known:
            names = ", ".join(feature.name for feature in self.columns.series[:8])
            raise InputError(f"The data has none of the model's variables. Name them {names}, ...")
        cohort = assembly.for_model(settings, cohort)
        refuse_misread(cohort, schema, settings.data.trust, self.columns)
        remarks = list(coverage.remarks(cohort, schema, self.columns))
        if cohort.exclusions:
            counts = (f"{count} {reason}" for reason, count in cohort.exclusions.items())
            remarks.append(f"Left out: {'; '.join(counts)}.")
        if schema.task.estimates:
            remarks.append(
                f"Whatever their names, the probabilities are of {schema.task.estimates}."
            )
        for remark in remarks:
            logging.getLogger("wardlight").warning(remark)
        return replace(cohort, labels=None, values=None, concepts=None, notes=remarks)

    def _score(self, cohort: Cohort, cases: np.ndarray) -> pd.DataFrame:
        batches = Collator(cohort, self.model.schema).batches(cases)
        return joined([predict(self.model, batch) for batch in batches])


def _unexplained(explained: int, given: int, most: int, cases: str) -> str:
    start = f"Only {explained:,} of the {given:,} {cases} are explained"
    if explained < most:
        return f"{start}: the others have no prediction at the hour that was asked about."
    return (
        f"{start}: the most notable, and a random sample. For all of them, set "
        f"explainer.cases={given}."
    )


def _as_rows(data: Any) -> Any:
    """One patient may come as a dict, or as a row of a DataFrame."""
    return pd.DataFrame([dict(data)]) if isinstance(data, Mapping | pd.Series) else data


def _positions(cohort: Cohort, case: str | Sequence[str] | None) -> np.ndarray:
    if case is None:
        return np.arange(len(cohort))
    names = [str(name) for name in np.atleast_1d(case)]
    positions = pd.Index(cohort.ids).get_indexer(pd.Index(names))
    if (positions < 0).any():
        name = names[int(positions.argmin())]
        raise InputError(f"The data has no case '{name}'. Its ids look like '{cohort.ids[0]}'.")
    return np.unique(positions)
