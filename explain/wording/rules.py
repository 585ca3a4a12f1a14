"""Rules in clinical units: a tree's outline and paths, a surrogate tree, and anchors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from datamodules.core.schema import Feature
from datamodules.core.task import Task
from explain.views.effects import as_batch, predictions
from zoo.core.model import Model
from zoo.encoders.table import TableEncoder
from zoo.tree import Tree

SURROGATE_LEAVES = 8
ANCHOR_PRECISION = 0.95
ANCHOR_SAMPLES = 200
FINALISTS = 6
LONGEST_ANCHOR = 5


def outline(tree: Tree) -> list[dict[str, Any]]:
    """Each node: its `branches` and their `conditions`, or for a leaf its class and probability."""
    nodes, trees = [], tree.trees
    outcome = tree.outcome
    estimates = outcome.estimates(outcome(tree.from_leaves(trees.value)))
    decided, columns = outcome.decide(estimates).tolist(), outcome.explained(estimates).tolist()
    for node, branches in enumerate(trees.branches.tolist()):
        if branches[0] == node:
            estimate, name = float(estimates[node, columns[node]]), outcome.decisions[decided[node]]
            shown = None if tree.task.target_type == "classes" else outcome.show(estimate)
            nodes.append({"class": name, "probability": estimate, "shown": shown})
        else:
            words = _split(tree, int(trees.channel[node]), float(trees.threshold[node]))
            nodes.append({"branches": branches, "label": words[0], "conditions": words[1:]})
    return nodes


def _split(tree: Tree, channel: int, threshold: float) -> tuple[str, str, str]:
    columns = cast(TableEncoder, tree.encoder).static
    feature, flags = tree.schema.static[columns.owners[channel]], len(columns.numeric)
    if feature.categories is not None:
        name = feature.categories[int(columns.code[channel - flags - len(columns.gaps)])]
        return feature.label, f"is not {name}", f"is {name}"
    if channel >= flags:
        return feature.label, "recorded", "not recorded"
    if feature.yes_no or feature.knots == (0, 1):
        return feature.label, f"is {feature.show(0)}", f"is {feature.show(1)}"
    cut = threshold * feature.spread + feature.mean
    sides = [f"{sign} {cut:.6g} {feature.unit}".strip() for sign in "≤>"]
    if feature.absent:
        sides[feature.typical > cut] += " or not recorded"
    return feature.label, sides[0], sides[1]


def path(tree: Tree, row: np.ndarray) -> dict[str, Any]:
    """The nodes that a row passes, and its rule."""
    channels, nodes = tree.encoder(as_batch(tree, row[None]))[0, 0], outline(tree)
    passed, conditions = [0], []
    while "branches" in (node := nodes[at := passed[-1]]):
        side = int(channels[tree.trees.channel[at]] > tree.trees.threshold[at])
        conditions.append(f"{node['label']} {node['conditions'][side]}")
        passed.append(node["branches"][side])
    return {"nodes": passed, "conditions": conditions}


def surrogate(
    model: Model, rows: np.ndarray, held_out: np.ndarray, seed: int
) -> dict[str, Any] | None:
    """A small tree fitted to the model's predictions, and how often it repeats them on new rows."""
    said = predictions(model, rows)
    if len(np.unique(said)) < len(model.outcome.decisions):
        return None
    schema = replace(model.schema, task=Task(model.task.outcome, model.outcome.decisions))
    tree = Tree(schema, leaves=SURROGATE_LEAVES, min_leaf=max(5, len(rows) // 100))
    tree.fit_rows(tree.encoder(as_batch(tree, rows))[:, 0].numpy(), said, seed)
    fidelity = np.mean(predictions(tree, held_out) == predictions(model, held_out))
    return {"outline": outline(tree), "fidelity": float(fidelity)}


class Condition(NamedTuple):
    position: int
    words: str
    holds: np.ndarray
    """[training row]"""


def anchor(
    model: Model, row: np.ndarray, rows: np.ndarray, among: Sequence[int], seed: int
) -> dict[str, Any]:
    """Conditions of this row under which the prediction hardly ever changes (Ribeiro et al. 2018).

    Rules grow greedily from the features in `among`. The search picks lucky samples, so precision
    is measured again on new ones. Coverage is the share of the training `rows` that the rule fits.
    """
    rng, own = np.random.default_rng(seed), predictions(model, row[None])[0]

    def precision(rules: list[list[Condition]], samples: int) -> np.ndarray:
        drawn, made = rng.integers(len(rows), size=samples), []
        for rule in rules:
            made.append(sample := rows[drawn])
            for position in {condition.position for condition in rule}:
                holds = np.all([c.holds for c in rule if c.position == position], axis=0)
                allowed = np.r_[rows[holds, position], row[position]]
                sample[~holds[drawn], position] = rng.choice(allowed, np.sum(~holds[drawn]))
        return (predictions(model, np.concatenate(made)) == own).reshape(len(rules), -1).mean(1)

    candidates = [
        c for i in among for c in _conditions(model.schema.static[i], i, row[i], rows[:, i])
    ]
    rule: list[Condition] = []
    reached = precision([rule], ANCHOR_SAMPLES)[0]
    while candidates and len(rule) < LONGEST_ANCHOR and reached < ANCHOR_PRECISION + 0.01:
        # A few samples weed out most conditions. Among those that are enough, the widest wins.
        tried, widths = np.arange(len(candidates)), np.array([c.holds.mean() for c in candidates])
        for samples in (ANCHOR_SAMPLES // 5, ANCHOR_SAMPLES):
            found = precision([[*rule, candidates[i]] for i in tried], samples)
            order = np.argsort(-np.minimum(found, ANCHOR_PRECISION + 0.01) - 1e-3 * widths[tried])
            tried, reached = tried[order[:FINALISTS]], found[order[0]]
        rule = [*rule, candidates.pop(tried[0])]
    covered = np.all([np.ones(len(rows), bool), *(condition.holds for condition in rule)], axis=0)
    # A later condition on a feature can make an earlier one idle.
    for idle in list(rule):
        others = (c for c in rule if c is not idle and c.position == idle.position)
        if any((c.holds <= idle.holds).all() for c in others):
            rule = [c for c in rule if c is not idle]
    return {
        "conditions": [condition.words for condition in rule],
        "precision": float(precision([rule], 5 * ANCHOR_SAMPLES)[0]),
        "coverage": float(covered.mean()),
    }


def _conditions(
    feature: Feature, position: int, value: float, column: np.ndarray
) -> list[Condition]:
    if np.isnan(value) or feature.categories is not None or len(feature.knots) == 2:
        same = np.isclose(column, value, 0, 0, equal_nan=True)
        return [Condition(position, f"{feature.label} {feature.show(value)}", same)]
    found = []
    for edge in np.array(feature.quartiles, dtype=np.float32):
        sign, holds = ("≤", column <= edge) if value <= edge else (">", column > edge)
        found.append(Condition(position, f"{feature.label} {sign} {feature.show(edge)}", holds))
    return found
