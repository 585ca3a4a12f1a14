from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import wardlight
from datamodules.icu.catalogue import ORGANS
from datamodules.icu.simulator import simulate
from explain.views.what_if import what_if
from tests.zoo.test_sofa_concept import table_of

TERMS = [f"contribution_{name}" for name in (*ORGANS, "other", "base")]


def test_the_terms_add_up_to_the_log_odds(trained, data):
    table = table_of(trained("organ_additive"), data)
    np.testing.assert_allclose(
        1 / (1 + np.exp(-table[TERMS].sum(axis=1))), table["p_death"], atol=1e-5
    )


def test_an_organ_reaches_only_its_own_term_which_is_zero_at_the_reference(trained, batch):
    model, renal = trained("organ_additive"), list(ORGANS).index("renal")
    own = torch.tensor([feature.organ == "renal" for feature in model.schema.series])
    series = torch.where(own, model.encoder.baselines(batch)[-1].series, batch.series)
    before, after = model(batch), model(replace(batch, series=series))
    others = [k for k in range(len(TERMS)) if k != renal]
    assert torch.equal(before.terms[..., others], after.terms[..., others])
    assert (
        after.terms[batch.valid][:, renal].abs().max()
        < 1e-5
        < before.terms[..., renal].abs().mean()
    )
    expected = (before.logits[..., 1] - before.terms[..., renal]).sigmoid()
    torch.testing.assert_close(what_if(model, batch, "renal")[batch.valid], expected[batch.valid])


def test_the_largest_term_names_the_planted_organ(tmp_path):
    settings = ("model=organ_additive", "explain=none", "wandb.mode=disabled")
    table, planted = wardlight.train(*settings, run_dir=tmp_path).predictions, simulate().planted
    dying = table[table["id"].isin(planted.index)].groupby("id").tail(3)
    named = dying.groupby("id")[TERMS[:-1]].mean().idxmax(axis=1).str.removeprefix("contribution_")
    assert (named == planted[named.index]).mean() >= 0.95
    assert table[~table["id"].isin(planted.index)][TERMS[:-1]].mean().abs().max() < 0.4


def test_what_if_a_concept_is_set(run, tables):
    model = wardlight.load(run)
    table, changed = model.predict(tables), model.what_if(tables, organ="liver", sofa=0)
    others = table[TERMS[:6]].drop(columns="contribution_liver").sum(axis=1)
    pd.testing.assert_series_equal(changed["p_death"], table["p_death"])
    np.testing.assert_allclose(changed["p_what_if"], 1 - np.exp(-others), atol=1e-6)
    assert "not the effect of a treatment" in run.report.read_text()
    with pytest.raises(wardlight.InputError, match="Did you mean 'liver'"):
        model.what_if(tables, organ="livre")
