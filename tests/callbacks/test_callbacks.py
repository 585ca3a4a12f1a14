import pandas as pd
import pytest
import torch

from callbacks import Attributions, ConceptRelevance, LatentProjection
from explain.methods.base import make_method
from explain.results import Explanations
from tests.helpers import command, fit
from zoo import saving


def test_callbacks_do_not_change_the_trained_weights(data, trained, tmp_path):
    methods = ["ig", "lrp", *(make_method(name, samples=64) for name in ("shap", "lime"))]
    callbacks = [
        Attributions(methods, tmp_path, cases=3, every_n_epochs=1),
        ConceptRelevance(tmp_path, every_n_epochs=1),
        LatentProjection(folder=tmp_path, every_n_epochs=2),
    ]
    watched = fit("sofa_concept", data, 2, callbacks).state_dict()
    for name, weights in trained("sofa_concept").state_dict().items():
        assert torch.equal(weights, watched[name]), name
    first, second = (Explanations.load(tmp_path / f"epoch-{epoch}") for epoch in (0, 1))
    assert first.cases[["id", "hour"]].equals(second.cases[["id", "hour"]])
    assert not first.attributions["attribution"].equals(second.attributions["attribution"])
    assert [path.parent.name for path in tmp_path.glob("*/latent.parquet")] == ["epoch-1"]


@pytest.mark.parametrize(("cases", "stays"), [(5, 301), (1, 13)], ids=["shared", "one rank idle"])
def test_two_processes_give_what_one_gives(trained, tmp_path, cases, stays):
    saving.save(trained("sofa_concept"), tmp_path)
    for devices in (1, 2):
        done = command(
            tmp_path, devices, cases, stays, module=["-m", "tests.callbacks.own_trainer"]
        )
        assert done.returncode == 0, done.stderr
    for name in ("scored", "attributions.parquet", "explanations/checks.parquet"):
        one, two = (pd.read_parquet(tmp_path / devices / name) for devices in "12")
        if "check" in one:  # rank correlations of near-ties may differ with the last bit
            one, two = (t[~t["check"].str.contains("agreement")] for t in (one, two))
        pd.testing.assert_frame_equal(one, two, atol=2e-5, rtol=1e-3)
    scored = pd.read_parquet(tmp_path / "2/scored")
    assert (scored["hour"] == 0).sum() == scored["case"].nunique() == stays
    one, two = (pd.read_parquet(tmp_path / devices / "latent.parquet") for devices in "12")
    pd.testing.assert_frame_equal(one[["id", "pca_x"]], two[["id", "pca_x"]], atol=1e-4)
