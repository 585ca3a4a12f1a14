"""A model's output as the table that users get."""

import numpy as np
import pandas as pd
import torch

from datamodules.core.batch import Batch
from datamodules.core.task import NO_LABEL, Task
from zoo.core.model import Model, Output, outcome_of


def prediction_table(model: Model, output: Output, batch: Batch) -> pd.DataFrame:
    """One row for each prediction. `case` is the position in the cohort."""
    task, (valid, step_name) = model.task, model.task.predicted(batch.valid)
    if batch.labels is not None:
        valid = valid & (batch.labels != NO_LABEL)
    case, step = valid.nonzero().T
    places = {"case": batch.index[case]} | ({step_name: step} if step_name else {})
    logits = output.logits[valid].detach().float().cpu()
    labels = None if batch.labels is None else batch.labels[valid].cpu()
    values = logits[:0] if labels is None else batch.numbers[valid].cpu()
    columns = places | model.outcome.columns(logits, labels, values)
    if output.concepts is not None:
        for concept, values in zip(task.concepts, output.concepts[valid].T, strict=True):
            columns[f"sofa_{concept.name}"] = values * (1 if concept.assessable else np.nan)
    if (parts := output.terms) is not None:
        names = [*(concept.name for concept in task.concepts), "other", "base"]
        columns |= {f"contribution_{n}": v for n, v in zip(names, parts[valid].T, strict=False)}
    return pd.DataFrame(
        {k: v.numpy(force=True) if isinstance(v, torch.Tensor) else v for k, v in columns.items()}
    )


@torch.no_grad()
def predict(model: Model, batch: Batch) -> pd.DataFrame:
    batch = batch.to(model.device)
    return prediction_table(model, model(batch), batch)


def joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Tables of separate cases, in the cohort's order."""
    return pd.concat(tables).sort_values("case", kind="stable", ignore_index=True)


def case_rows(table: pd.DataFrame, task: Task) -> pd.DataFrame:
    """The row that stands for each case: of those that are scored, the highest estimate."""
    rows, key = task.scored_rows(table), "id" if "id" in table else "case"
    return rows.loc[outcome_of(task).ranking(rows).groupby(rows[key], sort=False).idxmax()]
