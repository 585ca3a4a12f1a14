"""A model's output as the table that users get."""

import numpy as np
import pandas as pd
import torch

from datamodules.core.batch import Batch
from datamodules.core.task import Task
from zoo.core.model import Model, Output


def prediction_table(model: Model, output: Output, batch: Batch) -> pd.DataFrame:
    """One row for each prediction. `case` is the position in the cohort."""
    task = model.schema.task
    valid = batch.valid if task.hourly else torch.ones_like(batch.valid[:, :1])
    case, step = valid.nonzero().T
    probabilities = output.probabilities[valid]
    columns = {"case": batch.index[case]} | ({"hour": step} if task.hourly else {})
    if batch.labels is not None:
        columns["label"] = batch.labels[valid]
    columns["prediction"] = model.decide(probabilities)
    columns |= {f"p_{name}": probabilities[:, i] for i, name in enumerate(task.classes)}
    if output.concepts is not None:
        for concept, values in zip(task.concepts, output.concepts[valid].T, strict=True):
            columns[f"sofa_{concept.name}"] = values * (1 if concept.assessable else np.nan)
        parts = output.terms if output.relevance is None else output.concepts * output.relevance
        assert parts is not None
        names = [*(concept.name for concept in task.concepts), "other", "base"]
        columns |= {f"contribution_{n}": v for n, v in zip(names, parts[valid].T, strict=False)}
    table = pd.DataFrame({name: values.cpu().numpy() for name, values in columns.items()})
    for name in {"label", "prediction"} & set(table):
        table[name] = pd.Categorical.from_codes(table[name], pd.Index(task.classes))
    return table


def joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Tables of separate cases, in the cohort's order."""
    return pd.concat(tables).sort_values("case", kind="stable", ignore_index=True)


def headline_rows(table: pd.DataFrame, task: Task) -> pd.DataFrame:
    """The rows that the task's scores are about."""
    key = "id" if "id" in table else "case"
    return table.drop_duplicates(key, keep="last") if task.headline == "last" else table


def case_rows(table: pd.DataFrame, task: Task) -> pd.DataFrame:
    """The row that stands for each case: its headline row, or else that of its highest risk."""
    rows, key = headline_rows(table, task), "id" if "id" in table else "case"
    return rows.loc[rows.groupby(key, sort=False)[f"p_{task.classes[-1]}"].idxmax()]
