"""What holds for the models whose organs' terms add up to the log-odds."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.organs import planted_share
from datamodules.core.errors import InputError
from datamodules.icu.catalogue import ORGANS
from explain.views.what_if import what_if
from tests.helpers import fit
from tests.zoo.test_sofa_concept import table_of
from wardlight.config.compose import configure
from zoo.encoders.hourly import FOR_BOOSTED_TREES
from zoo.saving import build

TERMS = [f"contribution_{name}" for name in (*ORGANS, "other", "base")]
EXACT = ("organ_additive", "organ_boosting")


@pytest.mark.parametrize("name", ["sofa_concept", *EXACT])
def test_the_terms_add_up_to_the_log_odds(name, trained, data):
    table = table_of(trained(name), data)
    np.testing.assert_allclose(
        1 / (1 + np.exp(-table[TERMS].sum(axis=1))), table["p_death"], atol=1e-5
    )
    assert "log-odds" in trained(name).formula


@pytest.mark.parametrize("name", ["sofa_concept", *EXACT])
def test_an_outcome_that_is_no_yes_or_no_is_refused(name, data):
    task = replace(data.schema.task, target_type="number")
    with pytest.raises(InputError, match=f"model={name} divides the risk of a yes/no outcome"):
        build(name, replace(data.schema, task=task))


@pytest.mark.parametrize("name", EXACT)
def test_an_organ_reaches_only_its_own_term_which_is_zero_at_the_reference(name, trained, batch):
    model, renal = trained(name), list(ORGANS).index("renal")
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
    with pytest.raises(InputError, match="does not follow from"):
        what_if(model, batch, "renal", sofa=0)


def test_the_parts_of_organ_boosting_are_all_its_trees(trained, batch):
    model = trained("organ_boosting")
    whole = model.outcome(model.scores(model.encoder(batch)))
    torch.testing.assert_close(model(batch).logits, whole)


@pytest.mark.parametrize("name", ["boosting", "organ_boosting"])
def test_boosted_trees_read_the_teachers_summaries(name):
    assert tuple(configure({"model": name}).encoder["summaries"]) == FOR_BOOSTED_TREES


def table_after_training(name, data, **settings):
    return table_of(fit(name, data, encoder=configure({"model": name}).encoder, **settings), data)


def test_the_largest_branch_names_the_planted_organ(full_size):
    data, planted = full_size
    table = table_after_training("organ_additive", data, epochs=8)
    assert planted_share(table, planted) >= 0.95
    assert table[~table["id"].isin(planted.index)][TERMS[:-1]].mean().abs().max() < 0.4


def test_the_largest_sum_of_trees_names_the_planted_organ(full_size):
    data, planted = full_size
    table = table_after_training("organ_boosting", data, trees=250, max_rows=20_000)
    assert planted_share(table, planted) >= 0.85
