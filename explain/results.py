"""The one result type of every method: tables with named columns."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from datamodules.core.errors import InputError, suggest
from datamodules.io.storage import write_table
from explain.checks.faithfulness import marked, summarise, verdict
from explain.methods.catalogue import title_of

if TYPE_CHECKING:
    import shap
    from matplotlib.figure import Figure

    from zoo.core.model import Model

CASES_DISPLAYED = 5


@dataclass(repr=False)
class Explanations:
    cases: pd.DataFrame
    """`id`, `hour`, `since`, `class`, `prediction`, `estimate`, `baseline_estimate`,
    `earlier_estimate` (at `since`), `baseline` (in words), `sampled` (drawn at random), and
    for a method that adds up `start_<method>`, the baseline's output on its scale."""
    attributions: pd.DataFrame
    """`id`, `method`, `class`, `feature`, `step`, `value`, `attribution`, `scale`, `aspect`,
    `shown` (the value in words), and the `hour` that is explained."""
    factors: pd.DataFrame
    """Each feature's whole attribution, largest first: `id`, `method`, `feature`, `label`,
    `aspect`, `value`, `shown`, `attribution`, `scale`, whether it `differs` from the baseline, and
    for the largest a `sentence`."""
    checks: pd.DataFrame
    """`id`, `method`, `part`, `check`, `value`"""

    model = cast("Model | None", None)
    """The one that was explained, if it is at hand. It is no field, and serves only to draw."""

    model_checks = cast(dict[str, Any], {})
    """The summary from the model's own test cases. It stands in where these cases are too few."""

    def __repr__(self) -> str:
        return f"Explanations of {len(self.cases):,} cases, by {', '.join(self.summary())}"

    def _repr_html_(self) -> str:
        """Each method with its verdict, and the first method's sentences on the first cases."""
        methods, told = list(self.summary()), self.told()
        shown = self.cases["id"].head(CASES_DISPLAYED)
        told = told[told["id"].isin(shown) & told["method"].isin(methods[:1])]
        items = (
            f"<li><b>{escape(case)}</b>: {escape(' '.join(told['sentence'][told['id'] == case]))}"
            for case in shown
        )
        titles = (self.title(method) for method in methods)
        return (
            f"<h4>Explanations of {len(self.cases):,} cases</h4><p>{escape('; '.join(titles))}</p>"
            f"<ul>{''.join(items)}</ul><p>The first {len(shown)} are shown. See "
            "<code>.sentences(case)</code>, <code>.plot(case)</code> and <code>.factors</code>.</p>"
        )

    def plot(self, case: str | None = None, method: str | None = None) -> Figure:
        """One case's attributions or, with no case, the features that matter most over all."""
        from explain.figures.notebook import explanation

        method, ids = self._method(method), self.cases["id"]
        if case is not None and not (ids == str(case)).any():
            raise InputError(f"'{case}' was not explained. The ids look like '{ids.iloc[0]}'.")
        return explanation(self, None if case is None else str(case), method)

    def _method(self, name: str | None) -> str:
        """By default the first."""
        name = name or next(iter(self.summary()))
        if name not in self.summary():
            raise InputError(f"There is no result of '{name}'. {suggest(name, self.summary())}")
        return name

    @classmethod
    def join(cls, parts: Sequence[Explanations]) -> Explanations:
        """Results for separate cases or methods, in an order that does not depend on the parts."""
        tables = {
            f.name: pd.concat([getattr(part, f.name) for part in parts]).sort_values(
                "id", kind="stable", ignore_index=True
            )
            for f in fields(cls)
        }
        return cls(**tables)

    def summary(self) -> dict[str, dict[str, Any]]:
        """method -> its checks over all cases, with its scale and baseline."""
        return self._summary

    @cached_property
    def _summary(self) -> dict[str, dict[str, Any]]:
        summary = summarise(self.checks)
        scales = self.factors.groupby("method")["scale"].first()
        for method, entry in summary.items():
            if (
                verdict(entry) is None
                and verdict(known := self.model_checks.get(method, {})) is not None
            ):
                entry |= known | {"borrowed": True}
            own = "the other training values of each feature" if method == "lime" else None
            entry |= {
                "scale": scales.get(method),
                "baseline": own or self.cases["baseline"].iloc[0],
            }
        return summary

    def sentences(
        self, case: str | None = None, method: str | None = None, top: int = 3
    ) -> list[str]:
        """The largest factors of a case, by default the first case and method."""
        told = self.told(top)
        case = self.cases["id"].iloc[0] if case is None else str(case)
        method = method or next(iter(told["method"]), "")
        return told["sentence"][(told["id"] == case) & (told["method"] == method)].tolist()

    def told(self, top: int = 3) -> pd.DataFrame:
        """The `top` factors of each case and method. A sentence on an unproven ranking says so."""
        summary = self.summary()
        rows = self.factors.dropna(subset="sentence").groupby(["id", "method"]).head(top)
        parts = zip(rows["sentence"], rows["method"], rows["aspect"], strict=True)
        return rows.assign(
            sentence=[marked(text, verdict(summary.get(m, {}), part)) for text, m, part in parts]
        )

    def case(self, name: str) -> pd.Series:
        return self.cases.set_index("id").loc[name]

    def title(self, method: str, note: str = "", part: str = "value") -> str:
        """Of a figure, marked unless that part of the method's answer passed its check."""
        return marked(title_of(method) + note, verdict(self.summary()[method], part))

    def cells(self, case: str, method: str) -> pd.DataFrame:
        """A case's attributions by variable and hour, or by event, if the method gives them."""
        rows = self.attributions
        own = rows[(rows["id"] == case) & (rows["method"] == method)]
        return own.dropna(subset=["feature", "step"])

    def factors_of(self, case: str, method: str) -> pd.DataFrame:
        return self.factors[(self.factors["id"] == case) & (self.factors["method"] == method)]

    def importance(self, method: str) -> pd.DataFrame:
        """label -> mean absolute attribution by aspect, and the `patients` that it rests on.

        Cases that were chosen for being extreme would inflate it, and are left out.
        """
        sampled = self.cases["id"][self.cases["sampled"]]
        ids = sampled if len(sampled) else self.cases["id"]
        rows = self.factors[(self.factors["method"] == method) & self.factors["id"].isin(ids)]
        sizes = rows["attribution"].abs().groupby([rows["label"], rows["aspect"]]).sum() / len(ids)
        table = sizes.unstack(fill_value=0).reindex(columns=["value", "measuring"], fill_value=0)
        table = table.loc[table.sum(axis=1).sort_values(ascending=False).index]
        patients = rows["id"].map(self.cases.set_index("id")["patient"]).where(rows["differs"])
        return table.assign(patients=patients.groupby(rows["label"]).nunique())

    def to_shap(self, method: str | None = None) -> shap.Explanation:
        """For the shap library's plots: a row for each of `cases`, and a column for each feature.

        A feature's value and measuring effects are added. By default it is of the first method.
        """
        import shap

        method = self._method(method)
        rows, ids = self.factors[self.factors["method"] == method], self.cases["id"]
        amounts = rows.groupby(["id", "label"])["attribution"].sum().unstack(fill_value=0)
        values = rows[rows["aspect"] == "value"].groupby(["id", "label"])["value"].first().unstack()
        return shap.Explanation(
            amounts.reindex(ids, fill_value=0).to_numpy(),
            base_values=self.cases.get(f"start_{method}", ids.map(lambda _: 0.0)).to_numpy(float),
            data=values.reindex(index=ids, columns=amounts.columns).to_numpy(),
            feature_names=list(amounts.columns),
            instance_names=list(ids),
        )

    def save(self, folder: Path) -> None:
        for f in fields(self):
            write_table(_file(folder, f.name), getattr(self, f.name))

    @classmethod
    def load(cls, folder: Path) -> Explanations:
        return cls(**{f.name: pd.read_parquet(_file(folder, f.name)) for f in fields(cls)})


def _file(folder: Path, table: str) -> Path:
    return folder / ("" if table == "attributions" else "explanations") / f"{table}.parquet"
