from dataclasses import replace

import numpy as np
import pytest
import torch

from datamodules.core.collate import Collator
from datamodules.events.simulator import PLANTED_ACTIVITY, PLANTED_ORDER, simulate
from datamodules.events.source import EventSource
from datamodules.module import CohortDataModule
from explain.kinds import wording_of
from explain.question import Question
from tests.explain.test_truth import brute_force
from tests.helpers import GENERAL_METHODS, attribute, fit, risk


@pytest.fixture(scope="module")
def model():
    return fit("lstm", CohortDataModule(EventSource().simulated(1200), batch_size=16), epochs=10)


@pytest.fixture(scope="module")
def log():
    return simulate(100, seed=1)


def batch_of(model, log):
    cohort = EventSource().read(log, labelled=False, like=model.schema)
    return Collator(cohort, model.schema)[np.arange(len(cohort))]


@pytest.mark.parametrize("method", GENERAL_METHODS)
def test_the_planted_activity_and_order_are_found(method, model, log):
    batch, names = batch_of(model, log), model.schema.series[0].categories
    traces = [list(trace) for _, trace in log.groupby("case:concept:name")["concept:name"]]
    transfused = np.array([PLANTED_ACTIVITY in trace for trace in traces])
    late = np.array([t.index(PLANTED_ORDER[0]) < t.index(PLANTED_ORDER[1]) for t in traces])
    settings = {"samples": 256} if method in ("shap", "lime") else {}
    found = attribute(method, model, batch, **settings)[1][0].features
    top = np.array([*names, "unseen", "age"])[found.argmax(1)]
    assert np.mean(top[transfused & ~late] == PLANTED_ACTIVITY) >= 0.9
    pair = found[:, [names.index(name) for name in PLANTED_ORDER]].sum(1).numpy()
    assert np.mean(np.isin(top[late & ~transfused], PLANTED_ORDER)) >= 0.8
    assert pair[late & ~transfused].min() > pair[~late & ~transfused].mean()


def test_occluding_equals_deleting_from_the_file(model, log):
    case = log[log["case:concept:name"] == "sim1-00004"].reset_index(drop=True)
    (found,) = attribute("occlusion", model, batch_of(model, case))[1]
    whole = risk(model, batch_of(model, case))
    without = torch.cat([risk(model, batch_of(model, case.drop(event))) for event in case.index])
    torch.testing.assert_close(found.steps[0], whole - without, atol=1e-5, rtol=0)
    for code, name in enumerate(model.schema.series[0].categories):
        without = risk(model, batch_of(model, case[case["concept:name"] != name]))
        assert found.features[0, code] == pytest.approx((whole - without).item(), abs=1e-5)


def test_shap_by_event_is_the_shapley_value_of_deleting(model, log):
    case = log.head(4).assign(**{"case:age": model.schema.static[0].typical})
    (players,), (found,) = attribute("shap", model, batch_of(model, case), Question(by_event=True))

    def play(coalitions):
        some = [risk(model, batch_of(model, case[keep.numpy()])) for keep in coalitions[1:]]
        return torch.cat([players.ends[0, :1], *some])

    np.testing.assert_allclose(found.features[0, :4], brute_force(play, 4), atol=1e-5)


def test_an_unseen_activity_is_predicted_and_explained(model, log):
    case = log.head(3).assign(**{"concept:name": ["Surgery", "Teleportation", "ECG"]})
    (players,), (found,) = attribute("occlusion", model, batch_of(model, case))
    unseen = len(model.schema.series[0].categories)
    assert "not seen in training" in wording_of(players).describe(0, unseen, found).phrase
    assert found.features[0, unseen] == found.steps[0, 1] != 0


def test_ig_adds_up_from_the_trace_with_no_events(trained, modules):
    model, data = trained("lstm", "event_log"), modules["event_log"]
    batch = data.collators["test"][data.cases["test"][:6]]
    (players,), (found,) = attribute("ig", model, batch)
    nothing = replace(players.baselines, lengths=torch.ones_like(batch.lengths))
    truth = risk(model, batch) - risk(model, nothing)
    torch.testing.assert_close(found.features.sum(1), truth, rtol=0.011, atol=1e-6)
    torch.testing.assert_close(found.features[:, : players.groups].sum(1), found.steps.sum(1))
