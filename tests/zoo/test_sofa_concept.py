from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import wardlight
from benchmarks.organs import planted_share
from datamodules.core.collate import Collator
from datamodules.core.errors import InputError
from datamodules.core.fitting import fit_schema
from datamodules.icu.catalogue import ORGANS
from datamodules.icu.simulator import simulate
from datamodules.icu.source import IcuSource
from datamodules.module import CohortDataModule
from explain.views.concepts import bypass, columns, relevance, summarise
from explain.views.what_if import what_if
from tests.helpers import ROOT, fit, icu
from wardlight.config.compose import configure
from zoo import saving
from zoo.core.predictions import joined, prediction_table
from zoo.core.teacher import Teacher
from zoo.encoders.hourly import FOR_BOOSTED_TREES, HourlyEncoder
from zoo.layers.gases import GasPoints
from zoo.saving import build
from zoo.sofa_concept import CEILING

FIRST_VERSION = ROOT / "tests/stored/v1/sofa_concept"


def table_of(model, data):
    tables = [prediction_table(model, model(batch), batch) for batch in data.batches("test")]
    return data.collators["test"].cohort.named(joined(tables))


def test_the_planted_organ_is_named_and_the_forecasts_are_used(simulated):
    model, data, planted = simulated
    table = table_of(model, data)
    assert planted_share(table, planted) >= 0.95
    found = summarise(data.collators["test"].cohort.with_observed(table), model)
    assert not found["bypass"]["carried_by_attention"]
    assert all(own["rmse"] < own["persistence_rmse"] for own in found["organs"].values())


def test_the_largest_contribution_is_the_largest_what_if(simulated):
    model, data, _ = simulated
    batch = data.collators["test"][data.cases["test"][:200]]
    output = model(batch)
    risks = output.probabilities[..., 1].masked_fill(~batch.valid, 0).max(1)
    cases = risks.values.topk(40).indices
    hours = risks.indices[cases]
    left = [what_if(model, batch[cases], organ)[range(40), hours] for organ in ORGANS]
    named = output.terms[cases, hours, : len(ORGANS)].argmax(1)
    assert (named == torch.stack(left).argmin(0)).float().mean() >= 0.9


def test_relevance_is_bounded_and_reads_its_own_organ_alone(trained, batch):
    model, renal = trained("sofa_concept"), list(ORGANS).index("renal")
    own = torch.tensor([feature.organ == "renal" for feature in model.schema.series])
    rest = replace(batch, series=batch.series.where(own, batch.series * 9), static=batch.static * 0)
    before, after = model(batch).relevance, model(rest).relevance
    assert torch.equal(before[..., renal], after[..., renal])
    assert not torch.equal(before, after)
    assert 0 <= after.min() < after.max() <= CEILING * model.outcome.slope


def test_the_bypass_measure_tells_attention_from_concepts():
    events = pd.Series(np.arange(100) % 4 == 0)
    signal, flat = np.tile(1.0 + events.to_numpy()[:, None], 6), np.ones((100, 6))
    for concepts, weights, carried in ((flat, signal, True), (signal, flat, False)):
        found = bypass(concepts, weights, events)
        assert (found["auroc"], found["carried_by_attention"]) == (1, carried)


def test_the_bypass_penalty_falls_on_relevance_that_predicts_alone(data, batch):
    model, signal = build("sofa_concept", data.schema, bypass_penalty=1), batch.labels[..., None]
    output, varying = model(batch), (1.0 + signal).expand(-1, -1, 6)
    losses = [
        model.losses(replace(output, concepts=concepts, relevance=weights), batch)["bypass"]
        for concepts, weights in ((varying * 0 + 1, varying), (varying, varying * 0 + 1))
    ]
    assert losses == pytest.approx([0.15, 0], abs=1e-3)


def test_the_outcome_sends_no_gradient_into_the_concepts(data, batch):
    model = build("sofa_concept", data.schema, concept_weight=0)
    model.losses(model(batch), batch)["loss"].backward()
    assert not model.forecast.weight.grad.any()
    assert not model.persistence.grad.any()
    assert model.log_relevance.grad.abs().min() > 0


def test_a_lower_bound_is_no_target(trained, batch):
    model, exact = trained("sofa_concept"), batch.concepts_exact.clone()
    exact[:, 10:] = False
    cut = replace(batch, concepts_exact=exact)
    raised = replace(cut, concepts=batch.concepts.masked_fill(~exact[..., None], 4))
    losses = [model.losses(model(each), each)["loss"] for each in (cut, raised)]
    assert torch.equal(*losses)


def test_an_organ_without_variables_contributes_nothing():
    measurements, stays, _ = simulate(80)
    data = CohortDataModule(IcuSource().read(measurements.query("variable != 'gcs'"), stays))
    table = table_of(fit("sofa_concept", data), data)
    assert table["sofa_cns"].isna().all()
    assert (table["contribution_cns"] == 0).all()
    assert table["p_death"].between(0, 1).all()


def test_what_if_a_forecast_is_set(trained, data, batch):
    model = trained("sofa_concept")
    table = prediction_table(model, model(batch), batch)
    weights, others = relevance(table, model.task), table.filter(like="contribution_").sum(axis=1)
    liver = list(ORGANS).index("liver")
    log_odds = others - columns(table, "contribution", model.task)[:, liver] + 3 * weights[:, liver]
    found = what_if(model, batch, "liver", 3)[batch.valid]
    np.testing.assert_allclose(found, 1 / (1 + np.exp(-log_odds)), atol=1e-5)
    with pytest.raises(InputError, match="Did you mean 'liver'"):
        what_if(model, batch, "livre")


def test_a_stored_first_version_keeps_its_form():
    model, stays = wardlight.load(FIRST_VERSION), ROOT / "tests/stored/icu.csv"
    table, changed = model.predict(stays), model.what_if(stays, organ="renal", sofa=0)
    hazard = table.filter(like="contribution_").drop(columns="contribution_renal").sum(axis=1)
    np.testing.assert_allclose(changed["p_what_if"], 1 - np.exp(-hazard), atol=1e-6)
    assert "hazard" in saving.load(FIRST_VERSION).formula
    for given in ({"pretrained": FIRST_VERSION}, {"config": FIRST_VERSION / "config.yaml"}):
        assert configure({key: str(path) for key, path in given.items()}).model["version"] == 1


def test_gas_points_are_the_respiratory_sofa_score():
    """A gas counts with the FiO2 and ventilation of the last 4 h, and stands until the next."""
    gases = [(1, 90, 0.2), (3, 70, 0.2), (5, 100, 0.4), (7, 90, 0.6), (9, 60, 0.8), (21, 60, 0.8)]
    rows = [("a", hour + 0.5, "pao2", pao2) for hour, pao2, _ in gases]
    rows += [("a", hour - 0.5, "fio2", fio2) for hour, _, fio2 in gases]
    rows += [("a", 6.5, "ventilated", 1), ("a", 0.5, "ventilated", 0)]
    rows += [("a", 11.5, "fio2", 0.2), ("a", 17.5, "pao2", 200)]
    cohort = icu(rows, {"stay": ["a"], "discharge_time": [24], "death_time": [np.nan]}, horizon=1)
    schema = fit_schema(cohort, np.arange(1))
    encoder = HourlyEncoder(schema, reads_history=True).eval()
    layer, batch = GasPoints(encoder), Collator(cohort, schema)[[0]]
    found = layer(encoder(batch)[..., layer.reads])[0] / layer.weight
    np.testing.assert_allclose(found[:, 0], cohort.concepts_past[:, 0], atol=1e-3)
    assert set(cohort.concepts_past[:, 0]) == {0, 1, 2, 3, 4}
    assert not found[:, 1:].any()


def test_each_patient_counts_once_in_a_typical_value():
    rows = [("long", hour + 0.5, "heart_rate", 140) for hour in range(90)]
    rows += [(stay, 0.5, "heart_rate", rate) for stay, rate in (("a", 70), ("b", 80))]
    stays = {"stay": ["long", "a", "b"], "discharge_time": [90, 2, 2], "death_time": np.nan}
    assert fit_schema(icu(rows, stays), np.arange(3)).series[0].typical == 80


def test_the_teacher_gives_each_stay_its_own_risks(data):
    teacher, cases, collator = Teacher(0.75), data.cases["train"][:60], data.collators["train"]
    teacher.fit(data.schema, collator.batches(cases), 0, torch.device("cpu"))
    trees = build("organ_boosting", data.schema, encoder={"summaries": FOR_BOOSTED_TREES})
    trees.fit(collator.batches(cases))
    batch = collator[np.roll(cases, 7)]
    expected = 0.25 * batch.labels + 0.75 * trees(batch).probabilities[..., 1]
    torch.testing.assert_close(teacher.targets(batch)[batch.valid], expected[batch.valid])
