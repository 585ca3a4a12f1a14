import re
from collections import Counter

import numpy as np
import pytest

from explain.views import effects, probe
from explain.wording import rules
from tests.helpers import GENERAL_METHODS, attribute, fit
from zoo.saving import build

AGE, CREATININE, SODIUM = 0, 2, 4


@pytest.fixture(scope="module")
def table(modules):
    return modules["table"]


@pytest.fixture(scope="module")
def rows(table):
    return next(table.batches("train")).static.numpy()


def holds(condition, row, schema):
    """Whether a rule's words are true of a row in its own units."""
    position, feature = next(
        (i, f) for i, f in enumerate(schema.static) if condition.startswith(f.label)
    )
    words, value = condition.removeprefix(feature.label + " "), row[position]
    if np.isnan(value):
        return "not recorded" in words
    if number := re.match(r"([≤>]) (\S+)", words):
        return (value <= np.float32(number[2])) == (number[1] == "≤")
    shown = feature.show(value)
    return words in ("recorded", shown, f"is {shown}") or (
        words.startswith("is not") and words[7:] != shown
    )


def test_a_path_is_a_true_rule_in_clinical_units(table, rows):
    tree = fit("tree", table, leaves=30)
    outline = rules.outline(tree)
    assert outline[0]["label"] == "creatinine"
    assert float(outline[0]["conditions"][0].split()[1]) == pytest.approx(1.5, abs=0.05)
    for row, risk in zip(rows[:60], effects.probabilities(tree, rows)[:, 1], strict=False):
        found = rules.path(tree, row)
        assert all(holds(condition, row, table.schema) for condition in found["conditions"])
        assert outline[found["nodes"][-1]]["probability"] == pytest.approx(risk, abs=1e-6)


def test_an_anchor_and_a_surrogate_recover_a_known_rule(table, rows):
    model, edge = build("logistic", table.schema), table.schema.static[AGE].quartiles[2]
    feature = table.schema.static[AGE]
    model.weight[0, AGE], model.bias[0] = 500, -500 * (edge + 0.5 - feature.mean) / feature.spread
    found = rules.anchor(model, rows[rows[:, AGE].argmax()], rows, range(6), seed=0)
    assert found == {
        "conditions": [f"age > {edge:g}"],
        "precision": 1,
        "coverage": pytest.approx(np.mean(rows[:, AGE] > edge)),
    }
    imitation = rules.surrogate(model, rows[:500], rows[500:], seed=0)
    assert (imitation["fidelity"], imitation["outline"][0]["conditions"][0]) == (
        1,
        f"≤ {edge + 0.5:g}",
    )


def test_curves_have_closed_forms_for_a_model_of_one_feature(table, rows):
    model, feature = build("logistic", table.schema), table.schema.static[SODIUM]
    model.weight[0, model.encoder.owners == SODIUM] = 1
    found = effects.curves(model, rows, SODIUM, 1)
    truth = 1 / (1 + np.exp(-(np.array(found["grid"]) - feature.mean) / feature.spread))
    np.testing.assert_allclose(found["partial_dependence"], truth, atol=1e-5)
    np.testing.assert_allclose(found["ice"][3], truth, atol=1e-5)
    np.testing.assert_allclose(np.diff(found["ale"]), np.diff(truth), atol=1e-5)
    labels = (rows[:, SODIUM] > feature.mean).astype(int)
    rises = effects.permutation_importance(model, rows, labels, 0.0 * labels, seed=0)
    assert np.flatnonzero(rises).tolist() == [SODIUM]


@pytest.mark.parametrize("method", GENERAL_METHODS)
def test_the_planted_feature_ranks_first(method, table):
    batch = next(table.batches("test"))
    found = attribute(method, fit("mlp", table, 8), batch[batch.static[:, CREATININE] > 2])[1][0]
    assert (found.features.argmax(1) == CREATININE).float().mean() > 0.9


def test_the_probe_reads_a_known_layout():
    rng = np.random.default_rng(0)
    group = np.arange(90) % 3
    places = np.array([[0, 0], [9, 0], [0, 9]])[group] + rng.normal(size=(90, 2))
    assert len(set(zip(probe.clusters(places, 2, 0), group, strict=True))) == 3
    assert (
        probe.trustworthiness(places, places)
        == 1
        > probe.trustworthiness(places, rng.permutation(places)) + 0.2
    )
    traits = [{"everyone", f"group {own}"} for own in group]
    overall = Counter(trait for own in traits for trait in own)
    found = probe.neighbours(
        np.array([9, 0]), {"everyone", "group 1", "rare"}, places, traits, overall
    )
    assert set(group[found["nearest"]]) == {1}
    assert [each["trait"] for each in found["shared"]] == ["group 1"]
