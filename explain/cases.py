"""Explain cases: ask each method, check the answers, and tabulate them."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from datamodules.core.batch import Batch
from datamodules.io.progress import progress_bar
from explain.attribution import Attribution, Item
from explain.checks.audit import audit, correlation
from explain.kinds import pose, wording_of
from explain.methods.base import Method, explaining
from explain.players.base import Players
from explain.question import Question
from explain.results import Explanations
from explain.selection import in_groups
from explain.wording import sentences
from zoo.core.model import Model

SENTENCES = 8
ATTRIBUTION_TYPES = {
    "id": "str", "method": "str", "class": "str", "feature": "str", "step": "Int64",
    "value": "float64", "attribution": "float64", "scale": "str", "aspect": "str", "shown": "str",
    "hour": "Int64",
}  # fmt: skip
FACTOR_TYPES = {
    "id": "str", "method": "str", "feature": "str", "label": "str", "aspect": "str",
    "value": "float64", "shown": "str", "attribution": "float64", "scale": "str", "differs": "bool",
    "sentence": "str",
}  # fmt: skip
CHECK_TYPES = {"id": "str", "method": "str", "part": "str", "check": "str", "value": "float64"}
type Row = dict[str, Any]


def explain_cases(
    model: Model,
    fetch: Callable[[np.ndarray], Batch],
    chosen: pd.DataFrame,
    methods: Sequence[Method],
    question: Question,
    seed: int = 0,
    progress: bool = False,
) -> list[Explanations]:
    """`chosen` comes from `selection.choose`, and `fetch` gives the batch of cases."""
    parts = []
    with progress_bar("Explaining", len(chosen), progress) as advance, explaining(model):
        for group in in_groups(chosen, most=16):
            batch = fetch(group["case"].to_numpy()).to(model.device).map(Tensor.clone)
            batch = batch.until(batch.lengths.new_tensor(group["steps"].to_numpy()))
            parts.append(_explain_batch(model, batch, group, methods, question, seed))
            advance(len(group))
    return parts


def _explain_batch(
    model: Model,
    batch: Batch,
    chosen: pd.DataFrame,
    methods: Sequence[Method],
    question: Question,
    seed: int,
) -> Explanations:
    parts, ids = pose(model, batch, question), chosen["id"].tolist()
    found = {method.name: method.attribute(parts, seed) for method in methods}
    checked = [
        (name, *row) for i, name in enumerate(ids) for row in audit(parts, found, i, name, seed)
    ]
    again = np.flatnonzero(chosen["reseeded"]).tolist()
    for method in (m for m in methods if again and m.is_sampled(model)):
        repeated = method.attribute(pose(model, batch[again], question), seed + 1)
        for part, first, second in zip(parts, found[method.name], repeated, strict=True):
            for case, other in zip(again, second.features, strict=True):
                same = correlation(first.features[case], other, part.active[case])
                checked.append((ids[case], method.name, part.aspect, "seed_agreement", same))

    cases, rows, told = _describe(parts, chosen, found), list[Row](), list[Row]()
    for case, about in enumerate(cases.filter(["id", "class", "hour"]).to_dict("records")):
        subject = sentences.subject(model, about["class"], question.concept)
        for method in methods:
            key, factors = about | {"method": method.name}, []
            for part, own in zip(parts, found[method.name], strict=True):
                common = key | {"aspect": part.aspect, "scale": own.scale}
                details = list(wording_of(part).details(case, own))
                detailed = {player for player, _ in details if method.details_add_up}
                for player, item in _items(part, own, case):
                    differs = player is None or part.active[case, player].item()
                    factors.append(common | _row(item) | {"differs": differs})
                    if player not in detailed:
                        rows.append(factors[-1])
                rows += [common | _row(item) for _, item in details]
            told += _with_sentences(factors, subject)
    tables = ((rows, ATTRIBUTION_TYPES), (told, FACTOR_TYPES), (checked, CHECK_TYPES))
    return Explanations(cases, *(pd.DataFrame(t, columns=list(c)).astype(c) for t, c in tables))


def _items(players: Players, found: Attribution, case: int) -> Iterator[tuple[int | None, Item]]:
    if found.items is not None:
        yield from ((None, item) for item in found.items[case])
        return
    listed = players.active[case] | (found.features[case] != 0)
    for player in listed.nonzero()[:, 0].tolist():
        item = wording_of(players).describe(case, player, found)
        if found.conditions is not None and (words := found.conditions[case][player]) != "present":
            label = players.feature(case, player).label
            item = item._replace(shown=words, phrase=f"{label} {words}, against its other values,")
        yield player, item


def _row(item: Item) -> Row:
    return item._asdict() | {
        "feature": item.feature and item.feature.name,
        "label": item.feature and item.feature.label,
    }


def _with_sentences(factors: list[Row], subject: str) -> list[Row]:
    ranked = sorted((f for f in factors if f["attribution"]), key=lambda f: -abs(f["attribution"]))
    everything = sum(abs(factor["attribution"]) for factor in ranked)
    for factor in ranked[:SENTENCES]:
        amount = factor["attribution"]
        did = sentences.effect(amount, factor["scale"], subject, abs(amount) / everything)
        factor["sentence"] = f"{factor['phrase']} {did}."
    return ranked


def _describe(
    parts: list[Players], chosen: pd.DataFrame, found: dict[str, list[Attribution]]
) -> pd.DataFrame:
    first, concept = parts[0], parts[0].question.concept
    classes = np.array(first.model.outcome.names)[first.forward.target.cpu().numpy()]
    chosen = first.model.outcome.grouped(chosen)
    cases = chosen.filter(["id", "patient", "hour", "prediction", "sampled"]).reset_index(drop=True)
    cases = cases.astype({"prediction": "str"})
    cases["class"] = classes if concept is None else f"sofa_{concept}"
    cases["estimate"] = first.ends[:, 1].cpu().numpy()
    cases["baseline_estimate"] = parts[-1].ends[:, 0].cpu().numpy()
    for method, own in found.items():
        if own[-1].start is not None:
            cases[f"start_{method}"] = own[-1].start.cpu().numpy()
    rows = [wording_of(first).about(case) for case in range(len(cases))]
    for (case, row), (method, own) in product(enumerate(rows), found.items()):
        row |= wording_of(first).drawn(case, method, own[0])
    return cases.join(pd.DataFrame(rows))
