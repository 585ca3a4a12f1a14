"""Explain cases: choose them, ask each method, check the answers, and tabulate them."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd
import torch
from rich.console import Console
from rich.progress import Progress
from torch import Tensor

from datamodules.batch import Batch
from datamodules.errors import InputError
from datamodules.schema import Task
from explain.audit import audit, correlation
from explain.contrast import Contrast, Target, contrasts
from explain.method import Method, Question, explaining
from explain.results import Explanations
from explain.tabulate import CaseView, factors
from zoo.model import Model
from zoo.predictions import case_rows

STEPS_PER_GROUP = 4096
RESEEDED_CASES = 16
"""Methods that sample explain this many cases twice, to see how much the seed matters."""
REFERENCE = (
    "the training cohort's reference: median values and commonest categories, measured as often "
    "as in the median stay"
)
ATTRIBUTION_TYPES = {
    "id": "str", "method": "str", "class": "str", "feature": "str", "step": "Int64",
    "value": "float64", "attribution": "float64", "scale": "str", "aspect": "str", "shown": "str",
    "hour": "int64",
}  # fmt: skip
FACTOR_TYPES = {
    "id": "str", "method": "str", "feature": "str", "label": "str", "aspect": "str",
    "attribution": "float64", "scale": "str", "sentence": "str",
}  # fmt: skip
CHECK_TYPES = {"id": "str", "method": "str", "part": "str", "check": "str", "value": "float64"}


def notable(rows: pd.DataFrame, task: Task) -> pd.DataFrame:
    """Of `case_rows`, the highest risks and the worst misses, each with its `reason`."""
    event = task.classes[-1]
    ranked = rows.sort_values(f"p_{event}", ascending=False, kind="stable")
    groups = {"Highest risk": ranked.head(3)}
    if "label" in rows:
        rest = ranked.iloc[3:]
        wrong = rest[rest["label"] != rest["prediction"]]
        groups["Missed"] = wrong[wrong["label"] == event].iloc[::-1].head(2)
        groups["False alarm"] = wrong[wrong["label"] != event].head(1)
    return pd.concat([group.assign(reason=reason) for reason, group in groups.items()])


def choose(
    table: pd.DataFrame,
    ids: np.ndarray,
    patients: np.ndarray,
    task: Task,
    question: Question,
    most: int,
    seed: int,
    extremes: bool = True,
) -> pd.DataFrame:
    """At most `most` rows of a prediction table: the notable cases, then a random sample."""
    if question.hour is not None:
        table = table[table["hour"] == question.hour]
    if question.since is not None:
        table = table[table["hour"] > question.since]
    if table.empty:
        hour = question.since if question.hour is None else question.hour
        raise InputError(f"No stay has anything to explain at or after hour {hour}. Ask earlier.")
    rows = case_rows(table, task)
    shuffled = rows.sample(frac=1, random_state=seed).assign(sampled=True)
    if extremes and len(rows) > most:
        picked = notable(rows, task).index
        # A notable case that the random draw reaches anyway still belongs to the sample.
        shuffled["sampled"] = np.arange(len(rows)) < most - len(picked)
        shuffled = pd.concat([shuffled.loc[picked], shuffled.drop(picked)])
    chosen = shuffled.head(most)
    return chosen.assign(
        id=ids[chosen["case"]],
        patient=patients[chosen["case"]],
        reseeded=np.arange(len(chosen)) < RESEEDED_CASES,
    )


def in_groups(rows: pd.DataFrame, most: int) -> Iterator[pd.DataFrame]:
    """Rows of similar length together, in groups whose memory is bounded."""
    rows = rows.sort_values("hour", ascending=False, kind="stable")
    while len(rows):
        size = min(most, max(1, STEPS_PER_GROUP // (int(rows["hour"].iloc[0]) + 1)))
        yield rows.iloc[:size]
        rows = rows.iloc[size:]


def explain_cases(
    model: Model,
    fetch: Callable[[np.ndarray], Batch],
    chosen: pd.DataFrame,
    methods: Sequence[Method],
    question: Question,
    seed: int = 0,
    progress: bool = False,
) -> list[Explanations]:
    """`chosen` comes from `choose`, and `fetch` gives the batch of cases."""
    parts, console = [], Console()
    with Progress(
        console=console, transient=True, disable=not (progress and console.is_terminal)
    ) as bar:
        task = bar.add_task("Explaining", total=len(chosen))
        for group in in_groups(chosen, most=16):
            batch = fetch(group["case"].to_numpy())
            parts.append(_explain_batch(model, batch, group, methods, question, seed))
            bar.advance(task, len(group))
    return parts


def _explain_batch(
    model: Model,
    batch: Batch,
    chosen: pd.DataFrame,
    methods: Sequence[Method],
    question: Question,
    seed: int,
) -> Explanations:
    with explaining(model):
        batch = batch.to(model.device).map(Tensor.clone)
        batch = batch.until(batch.lengths.new_tensor(chosen["hour"].to_numpy() + 1))
        parts = pose(model, batch, question)
        found = {method.name: method.attribute(parts, seed) for method in methods}
        cases = _describe(parts, chosen, question)
        checked = [
            (name, *row)
            for case, name in enumerate(cases["id"])
            for row in audit(parts, found, case, name, seed)
        ]
        again = np.flatnonzero(chosen["reseeded"]).tolist()
        for method in (m for m in methods if again and m.is_sampled(model)):
            repeated = method.attribute(pose(model, batch[again], question), seed + 1)
            for part, first, second in zip(parts, found[method.name], repeated, strict=True):
                for case, other in zip(again, second.features, strict=True):
                    same = correlation(first.features[case], other, part.players[case])
                    checked.append(
                        (cases["id"][case], method.name, part.aspect, "seed_agreement", same)
                    )

        labels = {concept.name: concept.label.lower() for concept in model.schema.task.concepts}
        subject = f"forecast for {labels[question.concept]}" if question.concept else "risk"
        rows, told = [], []
        for case, about in enumerate(cases[["id", "class", "hour"]].to_dict("records")):
            for method in methods:
                key = about | {"method": method.name}
                pairs = zip(parts, found[method.name], strict=True)
                views = [CaseView(part, own, case, question.since) for part, own in pairs]
                rows += [key | row for view in views for row in view.rows(method)]
                told += [key | row for row in factors(views, subject)]
    tables = ((rows, ATTRIBUTION_TYPES), (told, FACTOR_TYPES), (checked, CHECK_TYPES))
    return Explanations(cases, *(pd.DataFrame(t, columns=list(c)).astype(c) for t, c in tables))


def pose(model: Model, batch: Batch, question: Question) -> list[Contrast]:
    """The question, about each case's last step, as contrasts. Call it inside `explaining`."""
    task = model.schema.task
    classes = torch.ones_like(batch.lengths)
    if len(task.classes) > 2:
        classes = model.final(model.encoder(batch), batch.lengths).logits.argmax(1)
    names = [concept.name for concept in task.concepts]
    target = Target(classes, None if question.concept is None else names.index(question.concept))
    since = None if question.since is None else torch.full_like(batch.lengths, question.since)
    return contrasts(model, batch, target, since)


def _describe(parts: list[Contrast], chosen: pd.DataFrame, question: Question) -> pd.DataFrame:
    first = parts[0]
    classes = np.array(first.model.schema.task.classes)[first.target.classes.cpu().numpy()]
    cases = chosen[["id", "patient", "hour", "prediction", "sampled"]].reset_index(drop=True)
    cases = cases.astype({"prediction": "str"})
    cases["class"] = classes if question.concept is None else f"sofa_{question.concept}"
    cases["estimate"] = first.ends[:, 1].cpu().numpy()
    cases["baseline_estimate"] = parts[-1].ends[:, 0].cpu().numpy()
    cases["baseline"] = REFERENCE
    if question.since is not None:
        earlier = first.batch.until(torch.full_like(first.batch.lengths, question.since + 1))
        output = first.model.final(first.model.encoder(earlier), earlier.lengths)
        cases["since"] = question.since
        cases["earlier_estimate"] = first.target(output, torch.arange(len(earlier))).cpu().numpy()
        cases["baseline"] = f"the same stay with nothing new measured after hour {question.since}"
    return cases
