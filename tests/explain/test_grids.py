"""EEG and images: explanations against planted signals and closed forms."""

from copy import deepcopy
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from captum.attr import LRP as CaptumLRP
from captum.attr._utils.lrp_rules import EpsilonRule
from torch import nn

from datamodules.eeg.source import EegSource
from datamodules.images.source import ImageSource
from datamodules.module import CohortDataModule
from explain.checks.marks import agreement
from explain.methods.lrp import Rules
from explain.views.preferred import ActivationMaximization
from tests.helpers import attribute, fit
from zoo.protopnet import EPSILON
from zoo.saving import build


@pytest.fixture(scope="module")
def learned():
    """(name, kind) -> a small model that has learned the planted signal, and its data."""
    cohorts = {"eeg": EegSource(2, 64).simulated(800), "images": ImageSource(16).simulated(500)}
    data = {kind: CohortDataModule(cohort, batch_size=16) for kind, cohort in cohorts.items()}
    return cache(lambda name, kind: (fit(name, data[kind], 8, filters=8), data[kind]))


def events(data):
    cases = data.cases["test"]
    return data.collators["test"][cases[data.collators["test"].cohort.labels[cases] == 1]]


@pytest.mark.parametrize("kind", ["eeg", "images"])
@pytest.mark.parametrize(
    ("name", "method"),
    [("cnn", "lrp"), ("cnn", "ig"), ("protopnet", "prototypes"), ("classifier_explainer", "mask")],
)
def test_explanations_point_at_the_planted_time_and_place(name, method, kind, learned):
    model, data = learned(name, kind)
    (players,), (found,) = attribute(method, model, batch := events(data))
    checks = [(c, v) for i in range(len(batch)) for _, c, v in players.own_checks(i, found)]
    hits = [value for check, value in checks if check == "pointing"]
    assert len(hits) > 20
    assert np.mean(hits) >= 0.9


@pytest.mark.parametrize("kind", ["eeg", "images"])
def test_lrp_conserves_relevance_without_biases(kind, learned):
    model, data = learned("cnn", kind)
    model = deepcopy(model)
    for name, array in model.state_dict().items():
        if name.endswith(("bias", "running_mean", "offset")):
            array.zero_()
    batch = events(data)
    found, odds = attribute("lrp", model, batch)[1][0].features.sum(1), model(batch).logits[:, 0, 1]
    assert (found - odds).abs().sum() < 0.01 * odds.abs().sum()
    torch.testing.assert_close(
        attribute("lrp", model, batch, epsilon=0)[1][0].features.sum(1), odds, rtol=1e-3, atol=1e-3
    )


@pytest.mark.parametrize("kind", ["eeg", "images"])
def test_gradcam_adds_up_to_the_log_odds_less_the_bias(kind, learned):
    model, data = learned("cnn", kind)
    batch, bias = events(data), model.outcome(model.outputs[0].bias)[1]
    (found,) = attribute("gradcam", model, batch)[1]
    torch.testing.assert_close(
        found.features.sum(1) + bias, model(batch).logits[:, 0, 1], rtol=1e-3, atol=1e-3
    )


def test_the_convolution_rule_is_captums_epsilon_rule_and_the_gamma_formula():
    torch.manual_seed(0)
    net = nn.Sequential(nn.Conv2d(1, 3, 3, bias=False), nn.ReLU(), nn.Conv2d(3, 1, 2, bias=False))
    x = torch.rand(1, 1, 4, 4, requires_grad=True)

    def relevance(network, inputs, gamma):
        with Rules(0, gamma):
            score = network(inputs).sum()
        return inputs * torch.autograd.grad(score, inputs)[0]

    net[0].rule, net[2].rule = EpsilonRule(), EpsilonRule()
    torch.testing.assert_close(
        relevance(net, x, 0), CaptumLRP(net).attribute(x), atol=1e-5, rtol=1e-3
    )
    layer = nn.Conv2d(1, 1, 4, bias=False)
    layer.weight.data = torch.rand(1, 1, 4, 4) - 0.3
    parts = x * (layer.weight + 0.5 * layer.weight.relu())
    torch.testing.assert_close(relevance(layer, x, 0.5), parts / parts.sum() * layer(x).sum())


def test_prototypes_are_patches_of_their_classs_training_cases(learned):
    model, data = learned("protopnet", "images")
    cohort = data.collators["train"].cohort
    cases = [cohort.ids.tolist().index(name) for name in model.sources]
    assert set(cases) <= set(data.cases["train"])
    assert cohort.labels[cases].tolist() == [0] * 10 + [1] * 10
    batch = data.collators["train"][cases]
    assert torch.equal(batch.series, model.examples)
    distances = model(batch).maps[range(20), range(20), model.cells[:, 0], model.cells[:, 1]]
    assert distances.max() < 1e-9


def test_no_patch_is_shown_as_two_prototypes(learned):
    model, _ = learned("protopnet", "eeg")
    used = model.prototypes[model.weights.any(0)]
    assert len(used.unique(dim=0)) == len(used) > 1


def test_each_prototypes_points_sum_to_the_score(learned):
    model, data = learned("protopnet", "eeg")
    batch = events(data)
    output, (found,) = model(batch), attribute("prototypes", model, batch)[1]
    points = torch.tensor([[item.attribution for item in own] for own in found.items])
    torch.testing.assert_close(
        points.sum(1) + model.outcome.offset, output.logits[:, 0, 1], atol=1e-4, rtol=0
    )
    least = output.maps[0, found.records[0][0]["prototype"]].min()
    assert found.items[0][0].value == pytest.approx(float(((least + 1) / (least + EPSILON)).log()))


@pytest.mark.parametrize("kind", ["eeg", "images"])
def test_the_mask_is_neither_empty_nor_full(kind, learned):
    model, data = learned("classifier_explainer", kind)
    masks = model(data.collators["test"][data.cases["test"]]).maps
    assert (masks.amax((1, 2, 3)) == 1).all()
    assert 0.03 < masks.mean() < 0.4


def test_the_penalty_outside_marks_is_the_masks_share_there(learned):
    model, data = learned("classifier_explainer", "images")
    batch = events(data)[:4]
    model = deepcopy(model)
    model.hparams["outside"] = 1.0
    top = (torch.arange(256) < 128).expand(4, -1)[..., None]
    output = model(batch)
    lower = output.maps[:, 0, output.maps.shape[2] // 2 :].sum((1, 2)) / output.maps.sum((1, 2, 3))
    torch.testing.assert_close(
        model.losses(output, replace(batch, marks=top))["outside"], lower.mean()
    )


@pytest.mark.parametrize("name", ["cnn", "protopnet", "classifier_explainer"])
def test_marks_in_training_draw_a_model_to_the_lesions_of_test_cases(name):
    data = CohortDataModule(ImageSource(16).simulated(100), batch_size=8)
    batch, shares = events(data), []
    inside = nn.functional.max_pool2d(batch.marks.view(-1, 16, 16).float(), 2)
    for outside in (0.0, 2.0):
        model = fit(name, data, 4, filters=4, outside=outside)
        attention = model.saliency(model(batch).maps)
        shares.append((attention * inside).sum() / attention.sum())
        assert model.learns_from_marks == bool(outside)
    assert shares[1] > 1.2 * shares[0]


def test_a_model_claims_no_marks_that_it_was_not_given():
    data = CohortDataModule(replace(ImageSource(16).simulated(40), marks=None))
    assert not fit("cnn", data, filters=4, outside=2.0).learns_from_marks


@pytest.mark.parametrize(("kind", "jitter"), [("eeg", 1.0), ("images", 1.0), ("images", 0.0)])
def test_marks_move_with_the_augmented_case(kind, jitter, learned):
    model, data = learned("cnn", kind)
    model = deepcopy(model)
    model.encoder.jitter = jitter
    batch = events(data)
    marked = batch.marks.expand_as(batch.series)
    moved = model.encoder.augment(replace(batch, series=model.encoder.typical + 1000.0 * marked))
    assert not torch.equal(moved.marks, marked)
    assert ((moved.series - model.encoder.typical).abs() > 500).eq(
        moved.marks
    ).float().mean() > 0.98


def test_agreement_in_closed_form():
    marked = torch.tensor([[True, True, False, False, False, False, False, False]])
    found = agreement(torch.tensor([[3.0, 0, 4, 1, -9, 0, 0, 0]]), marked)
    assert (found["inside"], found["pointing"], found["overlap"]) == pytest.approx(
        (3 / 8, 0, 1 / 3)
    )
    flat = agreement(torch.ones(1, 8), marked)
    assert all(
        flat[name] == pytest.approx(flat[f"chance_{name}"])
        for name in ("inside", "pointing", "overlap")
    )
    assert agreement(torch.ones(1, 8), marked | True) == {}


def test_a_linear_model_prefers_the_direction_of_its_weights(modules):
    data = modules["table"]
    torch.manual_seed(0)
    model = build("mlp", data.schema, layers=0).eval()
    goal = ActivationMaximization().find(model, data.batches("test"), str)[1]
    numbers = model.encoder.static.numeric.tolist()
    moves = [goal["static"][i] - data.schema.static[i].typical for i in numbers]
    assert (np.sign(moves) * model.output.weight[0, : len(numbers)].detach().numpy() >= 0).all()
    best = max(float(model(batch).logits[:, 0, 1].max()) for batch in data.batches("test"))
    assert goal["cases"][0]["activation"] == pytest.approx(best, abs=1e-5)


@pytest.mark.parametrize("settings", [{}, {"layer": "backbone", "unit": 3}])
def test_a_preferred_signal_excites_more_than_nearly_all_real_ones(settings, learned):
    model, data = learned("cnn", "eeg")
    for goal in ActivationMaximization(**settings).find(model, data.batches("test"), str):
        assert goal["activation"] > 0.7 * goal["cases"][-1]["activation"] > 0
        assert np.abs(goal["series"]).max() <= np.abs(model.schema.series[0].knots).max() + 1e-3


def test_an_icu_network_has_a_preferred_stay(trained, data):
    survival, death = ActivationMaximization(steps=30).find(
        trained("lstm"), data.batches("test"), str
    )
    assert all(goal["activation"] > goal["cases"][2]["activation"] for goal in (survival, death))
