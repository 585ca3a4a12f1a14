"""What holds for every model in the zoo."""

import inspect
import json
from dataclasses import replace

import pytest
import torch
import yaml

from datamodules.core.errors import InputError
from explain.methods.base import make_method
from explain.methods.catalogue import METHODS
from explain.question import Question
from explain.views.latent import activations
from tests.helpers import PAIRS, attribute, risk
from wardlight.config.compose import CONFIGS, configure
from zoo import saving

pytestmark = pytest.mark.parametrize(("kind", "name"), PAIRS)


@pytest.fixture
def model(kind, name, trained):
    return trained(name, kind)


@pytest.fixture
def batch(kind, modules):
    return modules[kind].collators["test"][modules[kind].cases["test"][:6]]


def test_later_hours_never_change_an_earlier_prediction(model, batch):
    if model.task.kind != "icu":
        pytest.skip("it predicts once for a case")
    series = batch.series.clone()
    series[:, 20:] = series[:, 20:].flip(0) * 1.5
    before, after = (model(b).logits for b in (batch, replace(batch, series=series)))
    assert torch.equal(before[:, :20], after[:, :20])
    assert not torch.equal(before[:, 20:30], after[:, 20:30])


def test_padding_and_batch_order_change_nothing(model, batch):
    together = model(batch[list(range(6))[::-1]]).probabilities.flip(0)
    assert together.shape == (6, batch.lengths.max() if model.task.kind == "icu" else 1, 2)
    for case, length in enumerate(batch.lengths):
        alone = model(batch[[case]].until(length[None])).probabilities[0]
        torch.testing.assert_close(alone, together[case, :length], atol=1e-5, rtol=0)


def test_a_reloaded_model_predicts_the_same(model, batch, tmp_path):
    saving.save(model, tmp_path)
    assert {file.suffix for file in tmp_path.iterdir()} == {".json", ".safetensors"}
    reloaded = saving.load(tmp_path)
    assert torch.equal(reloaded(batch).logits, model(batch).logits)
    assert reloaded.outcome.threshold == model.outcome.threshold != 0.5


def test_the_yaml_states_the_constructors_defaults(kind, name):
    parameters = list(inspect.signature(saving.architecture(name)).parameters.values())[1:-1]
    defaults = json.loads(json.dumps({each.name: each.default for each in parameters}))
    stated = yaml.safe_load((CONFIGS / f"model/{name}.yaml").read_text())["model"]
    assert stated == {"name": name} | defaults
    assert configure({"experiment": kind, "model": name}).model.keys() == stated.keys()


def test_the_latent_layer_gives_a_point_for_each_case(model, batch):
    points = activations(model, batch)
    assert points[2] == pytest.approx(activations(model, batch[[2]])[0], abs=1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_each_explainer_refuses_or_ignores_padding(model, method, batch):
    if make_method(method).refusal(model, Question()):
        with pytest.raises(InputError, match=r"Use explain=\[shap\]"):
            make_method(method).check(model, Question())
        return
    settings = {"samples": 128} if method in ("shap", "lime") else {}
    # A tree rightly gives nothing to a case in the reference's own leaf, so take another.
    away = (risk(model, batch) != risk(model, model.encoder.baselines(batch)[0])).nonzero()[:, 0]
    short = int(away[batch.lengths[away].argmin()])
    pair = batch[[short, (int(batch.lengths.argmax()) or 1)]]
    _, padded = attribute(method, model, pair, **settings)
    _, alone = attribute(method, model, pair[[0]].until(pair.lengths[:1]), **settings)
    assert padded[0].features.abs().sum() > 1e-6
    for first, second in zip(padded, alone, strict=True):
        torch.testing.assert_close(first.features[0], second.features[0], atol=1e-4, rtol=0.01)
        if first.steps is not None:
            assert (first.steps[~pair.valid] == 0).all()
        if first.cells is not None:
            assert (first.cells[pair.series.isnan()] == 0).all()
    if padded[0].total is not None:
        found = sum(part.features.sum(1) for part in padded)
        torch.testing.assert_close(found, sum(p.total for p in padded), rtol=0.01, atol=1e-6)
