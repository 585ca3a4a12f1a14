from dataclasses import replace

import numpy as np
import torch

from datamodules.icu.catalogue import ORGANS
from datamodules.icu.simulator import simulate
from datamodules.icu.source import IcuSource
from datamodules.module import CohortDataModule
from explain.views.concepts import bypass
from tests.helpers import fit
from zoo.core.predictions import joined, prediction_table
from zoo.saving import build


def table_of(model, data):
    tables = [prediction_table(model, model(batch), batch) for batch in data.batches("test")]
    return data.collators["test"].cohort.named(joined(tables))


def test_the_largest_contribution_names_the_planted_organ(simulated):
    model, data, planted = simulated
    table = table_of(model, data)
    dying = table[table["id"].isin(planted.index)].groupby("id").tail(3)
    contributions = dying.groupby("id")[[f"contribution_{organ}" for organ in ORGANS]].mean()
    named = contributions.idxmax(axis=1).str.removeprefix("contribution_")
    assert (named == planted[named.index]).mean() >= 0.85
    assert not bypass(table, model.task)["carried_by_attention"]


def test_the_bypass_measure_tells_attention_from_concepts(trained, data):
    table, task = table_of(trained("sofa_concept"), data), data.schema.task
    signal = np.where(table["label"] == "death", 2.0, 1.0)
    for concept, carried in ((1.0, True), (signal, False)):
        for organ in ORGANS:
            table[f"sofa_{organ}"], table[f"contribution_{organ}"] = concept, signal / 100
        found = bypass(table, task)
        assert (found["auroc"], found["carried_by_attention"]) == (1, carried)


def test_the_outcome_sends_no_gradient_into_the_concepts(data, batch):
    model = build("sofa_concept", data.schema)
    output = model(batch)
    output.concepts.retain_grad()
    model.losses(output, batch)["outcome"].backward()
    assert output.concepts.grad is None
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
