"""Each method against a truth that is computed without it."""

from dataclasses import replace
from itertools import product
from math import factorial

import numpy as np
import pandas as pd
import pytest
import shap
import torch
from captum.attr import LRP as CaptumLRP
from lime.lime_tabular import LimeTabularExplainer
from lime.submodular_pick import SubmodularPick
from scipy.stats import spearmanr
from torch import nn

from explain.methods.base import make_method
from explain.methods.coalitions import design
from explain.methods.lime import fit_surrogate
from explain.methods.lrp import Rules
from explain.question import Question
from explain.views.pick import pick
from tests.helpers import attribute, risk
from zoo.saving import build


@pytest.fixture
def small(batch):
    """One stay with four variables and two static features: few enough for brute force."""
    record = batch[[0]].until(torch.tensor([30]))
    record.series[..., [i for i in range(record.series.shape[2]) if i not in (0, 4, 6, 11)]] = (
        np.nan
    )
    return record


def edited(record, schema, keep):
    """The record with typical values written over the features outside `keep` [n, feature]."""
    copies, variables = record[[0] * len(keep)], len(schema.series)
    typical = torch.tensor([feature.typical for feature in schema.features])
    stay = keep[:, None, :variables] | copies.series.isnan()
    return replace(
        copies,
        series=torch.where(stay, copies.series, typical[:variables]),
        static=torch.where(keep[:, variables:], copies.static, typical[variables:]),
    )


def brute_force(play, count):
    coalitions = list(product([False, True], repeat=count))
    worth = dict(zip(coalitions, play(torch.tensor(coalitions)).tolist(), strict=True))
    values = np.zeros(count)
    for members, i in product(coalitions, range(count)):
        if not members[i]:
            weight = (
                factorial(sum(members)) * factorial(count - sum(members) - 1) / factorial(count)
            )
            values[i] += weight * (worth[(*members[:i], True, *members[i + 1 :])] - worth[members])
    return values


@pytest.mark.parametrize(
    "name", ["sofa_concept", "organ_additive", "mlp", "logistic", "tree", "forest", "boosting"]
)
def test_shap_is_the_shapley_value(name, trained, small):
    model = trained(name)
    found = attribute("shap", model, small)[1][0]
    players = torch.cat([~small.series[0].isnan().all(0), torch.ones(2, dtype=torch.bool)])

    def play(coalitions):
        keep = torch.ones(len(coalitions), len(players), dtype=torch.bool)
        keep[:, players] = coalitions
        records = edited(small, model.schema, keep)
        if found.scale == "vote share":
            return model.trees(model.encoder(records)[:, -1])[:, 0]
        return (
            risk(model, records)
            if found.scale == "probability"
            else model(records).logits[:, -1, 1]
        )

    truth = brute_force(play, int(players.sum()))
    np.testing.assert_allclose(found.features[0, players], truth, atol=5e-6)
    assert (found.features[0, ~players] == 0).all()
    assert name == "tree" or np.abs(truth).max() > 1e-3


def test_sampled_shap_against_brute_force_and_the_library():
    weights = torch.randn(12, 6, generator=torch.Generator().manual_seed(0))

    def play(z):
        return torch.sigmoid(torch.as_tensor(z).float() @ weights / 2 - 1).sum(1)

    truth, ours, theirs = brute_force(play, 12), [], []
    library = shap.KernelExplainer(lambda z: play(z).numpy(), np.zeros((1, 12)))
    for seed in range(8):
        plan = design(12, 200, seed)
        ours.append(plan.solve(play(plan.coalitions), *play([[0] * 12, [1] * 12])).numpy())
        theirs.append(library.shap_values(np.ones(12), nsamples=200, l1_reg=0))
    ours, theirs = (np.linalg.norm(np.array(x) - truth, axis=1).mean() for x in (ours, theirs))
    assert ours < min(0.03 * np.linalg.norm(truth), 1.5 * theirs)
    every = design(12, 2**12, 0)
    exact = every.solve(play(every.coalitions), *play([[0] * 12, [1] * 12]))
    np.testing.assert_allclose(exact, truth, atol=1e-5)


def test_the_control_variate_cuts_the_error_under_a_sigmoid():
    effects = torch.randn(14, generator=torch.Generator().manual_seed(0)) / 2

    def play(z):
        return torch.sigmoid(torch.as_tensor(z).float() @ effects - 2)

    plan, truth = design(14, 120, 0), brute_force(play, 14)
    game = play(plan.coalitions), *play([[0] * 14, [1] * 14])
    found, plain = plan.solve(*game), plan.regress(*game)
    assert np.linalg.norm(found.numpy() - truth) < 0.6 * np.linalg.norm(plain.numpy() - truth)
    assert found.sum() == pytest.approx(truth.sum(), abs=1e-6)


def test_ig_and_lrp_have_closed_forms_on_a_linear_model(data, small):
    model = build("mlp", data.schema, layers=0).eval().requires_grad_(False)
    model.output.weight *= 3
    alone = torch.eye(len(data.schema.features), dtype=torch.bool)
    nothing = model(edited(small, data.schema, alone[:1] & False)).logits[0, -1, 1]
    terms = model(edited(small, data.schema, alone)).logits[:, -1, 1] - nothing
    slope = ((nothing + terms.sum()).sigmoid() - nothing.sigmoid()) / terms.sum()
    (ig, _), (lrp, _) = (
        attribute("ig", model, small)[1],
        attribute("lrp", model, small, epsilon=0)[1],
    )
    torch.testing.assert_close(ig.features[0], terms * slope, atol=1e-5, rtol=0.01)
    torch.testing.assert_close(lrp.features[0], terms, atol=1e-5, rtol=1e-3)


def test_ig_credits_the_measurement_and_not_the_hours_it_was_carried_through(data, small):
    model = build("mlp", data.schema, layers=0, encoder={"summaries": ["highest"]}).eval()
    small.series[0, :, 0] = np.nan
    small.series[0, [3, 9, 20], 0] = torch.tensor([104.0, 115, 106])
    found = attribute("ig", model, small)[1][0]
    assert found.cells[0, 9, 0] == pytest.approx(found.features[0, 0].item(), rel=1e-4)
    assert found.cells[0, :, 0].abs().argmax() == 9


def test_ig_adds_up_across_a_cliff(data, small):
    model = build("mlp", data.schema, layers=0).eval().requires_grad_(False)
    model.output.weight *= 3000
    middle = sum(c.present + c.absent for c in attribute("lrp", model, small)[0][:1]) / 2
    model.output.bias -= model.output(middle)[0, 0] * 0.99
    value, _ = attribute("ig", model, small)[1]
    assert abs(value.total) > 0.99
    assert value.features.sum() == pytest.approx(value.total.item(), rel=0.01)


def relevance(network, inputs, epsilon=0.0):
    inputs = inputs.clone().requires_grad_()
    with Rules(epsilon):
        output = network(inputs)
    return output, inputs.detach() * torch.autograd.grad(output.sum(), inputs)[0]


def test_lrp_equals_captums_on_a_dense_network():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 1))
    inputs = torch.randn(4, 5)
    theirs = CaptumLRP(network).attribute(inputs.clone().requires_grad_(), target=0)
    torch.testing.assert_close(relevance(network, inputs)[1], theirs, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("shape", [{}, {"num_layers": 2, "bidirectional": True}])
def test_lrp_conserves_relevance_through_an_lstm_without_biases(shape):
    torch.manual_seed(0)
    lstm, inputs = nn.LSTM(3, 6, bias=False, batch_first=True, **shape), torch.randn(4, 9, 3)

    def network(x):
        return lstm(x)[0][:, 5].sum(1)

    output, found = relevance(network, inputs)
    torch.testing.assert_close(output, network(inputs))
    torch.testing.assert_close(found.sum((1, 2)), output, atol=1e-5, rtol=1e-4)


def test_lrp_gives_a_gate_nothing_and_refuses_what_it_has_no_rule_for(data):
    lstm = nn.LSTM(2, 1, batch_first=True)
    lstm.weight_ih_l0.data[2, 1] = 0  # the second input reaches only the three gates
    found = relevance(lambda x: lstm(x)[0][:, -1], torch.randn(1, 4, 2))[1]
    assert (found[..., 1] == 0).all()
    assert (found[..., 0] != 0).all()
    model = build("lstm", data.schema)
    model.recurrent.lstm = nn.GRU(48, 64, batch_first=True)
    assert "no rule" in make_method("lrp").refusal(model, Question())


def test_lime_recovers_the_effect_of_a_category(data, small):
    model = build("mlp", data.schema, layers=0).eval().requires_grad_(False)
    sex = len(data.schema.features) - 1
    model.output.weight.zero_()[0, -1] = 1.5
    other = replace(small, static=torch.stack([small.static[:, 0], 1 - small.static[:, 1]], 1))
    found = attribute("lime", model, small)[1][0]
    truth = (risk(model, small) - risk(model, other)).item()
    assert found.features[0, sex] == pytest.approx(truth, rel=0.01)
    assert found.features[0, :sex].abs().max() < 1e-3
    assert found.quality["surrogate_r2"] > 0.99
    assert found.conditions[0][1] == "not measured"


def test_the_surrogate_and_the_pick_equal_the_lime_librarys():
    rng, seen = np.random.default_rng(0), []
    rows, weights = rng.integers(3, size=(30, 9)).astype(float), rng.normal(size=9)

    def predict(x):
        seen.append(x.copy())
        return np.tanh((x - 1) @ weights / 3)

    library = LimeTabularExplainer(
        rows,
        "regression",
        categorical_features=range(9),
        discretize_continuous=False,
        random_state=0,
    )
    theirs = library.explain_instance(rows[0], predict, num_features=9, num_samples=500)
    ours, fit = fit_surrogate(seen[0] == rows[0], predict(seen[0]))
    np.testing.assert_allclose(ours, [w for _, w in sorted(theirs.local_exp[1])], atol=1e-9)
    assert fit == pytest.approx(theirs.score)

    picked = SubmodularPick(library, rows, predict, "full", 30, 2, num_features=7, num_samples=200)
    table = pd.DataFrame([dict(each.as_list()) for each in picked.explanations]).fillna(0)
    assert pick(table.to_numpy(), 2) == picked.V


@pytest.mark.parametrize("method", ["ig", "occlusion", "shap", "lime", "lrp"])
def test_the_planted_organ_ranks_first_and_random_weights_lose_it(method, simulated):
    model, data, planted = simulated
    ids = data.collators["test"].cohort.ids
    cases = [case for case in data.cases["test"] if ids[case] in planted.index][:24]
    batch = data.collators["test"][cases]
    settings = {"shap": {"samples": 128}, "lime": {"samples": 256}, "occlusion": {"cells": False}}
    own = settings.get(method, {})
    found = attribute(method, model, batch, **own)[1][0].features
    organs = [data.schema.features[i].organ for i in found.argmax(1)]
    assert np.mean(organs == planted[ids[cases]].to_numpy()) >= 0.75

    torch.manual_seed(1)
    spoilt = attribute(method, build("sofa_concept", data.schema), batch, **own)[1][0].features
    assert np.mean([spearmanr(a, b)[0] for a, b in zip(found, spoilt, strict=True)]) < 0.5
