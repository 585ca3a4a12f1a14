"""A saved model, applied to new data."""

import json
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch

from datamodules.cohort import Cohort
from datamodules.collate import Collator
from datamodules.errors import InputError
from datamodules.schema import Schema
from datamodules.source import Data
from datamodules.tables import fold_name
from wardlight import assembly, sources
from wardlight.config import OWN_MAPPING, configure, read_saved
from wardlight.runs import claim
from wardlight.settings import Settings
from zoo import saving
from zoo.model import Model
from zoo.predictions import joined, prediction_table, with_ids

if TYPE_CHECKING:
    from explain.results import Explanations

CHANGEABLE = (
    "data.stays", "data.encoding", "data.decimal", "data.missing", "data.date_order", "data.sheet",
    "data.mapping", "data.names", "data.id", "data.case", "data.activity", "data.time",
    "explain", "seed",
)  # fmt: skip


@dataclass
class Predictor:
    model: Model
    settings: Settings
    columns: Schema
    """The columns of the training data, by which new data is read."""

    @classmethod
    def open(cls, path: Path, overrides: Mapping[str, Any]) -> "Predictor":
        folder = path / "model" if (path / "model").is_dir() else path
        if not (folder / "model.json").is_file():
            raise InputError(f"{path} holds no model. Give a finished run's folder, or its model/.")
        model = saving.load(folder)
        saved = read_saved(folder / "config.yaml")
        if saved.get("data.mapping") == OWN_MAPPING:
            saved["data.mapping"] = folder / OWN_MAPPING
        settings = configure(saved | dict(overrides))
        for key in overrides:
            if not key.startswith(CHANGEABLE):
                raise InputError(f"{key} was fixed in training. Leave it out.")
        try:
            return cls(
                model, settings, Schema.from_dict(json.loads((folder / "columns.json").read_text()))
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{folder / 'columns.json'} is damaged. Copy it again.") from error

    def predict(self, data: Data, stays: Data | None = None) -> pd.DataFrame:
        """A row for each case, or for each hour of each stay. `data` needs no labels."""
        cohort = self._read(data, stays)
        return with_ids(self._score(cohort, np.arange(len(cohort))), cohort.ids)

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
    ) -> "Explanations":
        """Explain the named cases, or else up to `explainer.cases` of them.

        `out` is a new folder for the tables and a report.
        """
        from explain.cases import explain_cases
        from explain.method import make_method
        from explain.question import Question
        from explain.results import Explanations
        from explain.selection import choose

        own, task, seed = self.settings.explainer, self.model.schema.task, self.settings.seed
        asked = {"hour": hour, "since": since, "concept": concept, "by_event": by_event or None}
        question = Question(**{k: getattr(own, k) if v is None else v for k, v in asked.items()})  # type: ignore[arg-type]
        question.check(self.model)
        names = [methods] if isinstance(methods, str) else methods or self.settings.explain
        explainers = [make_method(name, **getattr(own, name, {})) for name in names or ["shap"]]
        for explainer in explainers:
            explainer.check(self.model, question)

        cohort = self._read(data, stays)
        cases = _positions(cohort, case)
        scored = self._score(cohort, cases)
        chosen = choose(
            scored,
            cohort,
            task,
            question,
            own.cases if case is None else len(cases),
            seed,
        )
        if case is not None and len(short := np.setdiff1d(cases, chosen["case"])):
            name, last = cohort.ids[short[0]], cohort.lengths[short[0]] - 1
            raise InputError(f"'{name}' ends at hour {last}. Ask about an earlier hour.")
        folder = None if out is None else claim(Path(out))
        collator = Collator(cohort, self.model.schema)
        fetch = collator.__getitem__
        parts = explain_cases(self.model, fetch, chosen, explainers, question, seed, progress=True)
        result = Explanations.join(parts)
        if folder is not None:
            from wardlight.report import write_explanation_report

            result.save(folder)
            table = with_ids(scored, cohort.ids)
            write_explanation_report(folder, self.model, table, result, collator, case is not None)
        return result

    def what_if(
        self, data: Data, stays: Data | None = None, *, organ: str, sofa: float | None = None
    ) -> pd.DataFrame:
        """Each hour's risk, and in `p_what_if` that with the organ's variables at reference.

        With `sofa`, that organ's forecast is set instead. It is the model's response, and not the
        effect of any treatment.
        """
        from explain.what_if import what_if

        cohort, model = self._read(data, stays), self.model
        event, tables = f"p_{model.schema.task.classes[-1]}", []
        for batch in Collator(cohort, model.schema).batches(np.arange(len(cohort))):
            batch = batch.to(model.device)
            changed = what_if(model, batch, organ, sofa)[batch.valid].cpu().numpy()
            table = prediction_table(model, model(batch), batch)[["case", "hour", event]]
            tables.append(table.assign(p_what_if=changed))
        return with_ids(joined(tables), cohort.ids)

    def _read(self, data: Data, stays: Data | None) -> Cohort:
        schema, settings = self.model.schema, self.settings
        stays = getattr(settings.data, "stays", None) if stays is None else stays
        cohort = sources.read(settings, data, stays, False, self.columns)
        given, known = ({f.name for f in s.series} for s in (cohort.layout, self.columns))
        if known and not given & known:
            names = ", ".join(feature.name for feature in self.columns.series[:8])
            raise InputError(f"The data has none of the model's variables. Name them {names}, ...")
        cohort = assembly.for_model(settings, cohort)
        for remark in _remarks(cohort, schema):
            logging.getLogger("wardlight").warning(remark)
        return replace(cohort, labels=None, concepts=None)

    @torch.no_grad()
    def _score(self, cohort: Cohort, cases: np.ndarray) -> pd.DataFrame:
        model = self.model
        batches = (b.to(model.device) for b in Collator(cohort, model.schema).batches(cases))
        return joined([prediction_table(model, model(batch), batch) for batch in batches])


def _remarks(cohort: Cohort, schema: Schema) -> Iterator[str]:
    """What the model and the data do not have in common."""
    given, known = ({feature.name for feature in s.features} for s in (cohort.layout, schema))
    if absent := [
        f.name
        for f in schema.features
        if f.name not in given and f.absent < 0.5 and f.default is None
    ]:
        yield f"Not in the data, and taken as not measured: {', '.join(absent)}."
    if unknown := sorted(given - known):
        yield f"Not known to the model, and ignored: {shorten(', '.join(unknown), 300)}."
    fitted = {f.name: set(map(fold_name, f.categories)) for f in schema.features if f.categories}
    for feature in (f for f in cohort.layout.features if f.name in fitted):
        if new := [c for c in feature.categories or () if fold_name(c) not in fitted[feature.name]]:
            yield f"{feature.label}: {len(new)} values, such as '{new[0]}', are new to the model."
    if cohort.exclusions:
        counts = (f"{count} {reason}" for reason, count in cohort.exclusions.items())
        yield f"Left out: {'; '.join(counts)}."


def _positions(cohort: Cohort, case: str | Sequence[str] | None) -> np.ndarray:
    if case is None:
        return np.arange(len(cohort))
    names = [str(name) for name in np.atleast_1d(case)]
    positions = pd.Index(cohort.ids).get_indexer(pd.Index(names))
    if (positions < 0).any():
        name = names[int(positions.argmin())]
        raise InputError(f"The data has no case '{name}'. Its ids look like '{cohort.ids[0]}'.")
    return np.unique(positions)
