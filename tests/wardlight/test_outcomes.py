"""Numbers and survival times: their scores against other libraries, and whole runs."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics

import wardlight
from datamodules.core.task import HALVES, Distribution, Task
from datamodules.events import simulator as events
from datamodules.table.source import TableSource
from tests.helpers import QUICK
from wardlight.scoring.scores import score
from zoo.outcomes.survival import partial_loss

with pytest.MonkeyPatch.context() as patch:
    # torchsurv asks for TorchScript, which torch no longer has. Its functions run as they are.
    patch.setattr(torch.jit, "script", lambda function: function, raising=False)
    from torchsurv.loss.cox import neg_partial_log_likelihood
    from torchsurv.metrics.auc import Auc
    from torchsurv.metrics.brier_score import BrierScore
    from torchsurv.metrics.cindex import ConcordanceIndex
    from torchsurv.stats.ipcw import get_ipcw

TIMES = (0.3, 0.8, 1.5)
SURVIVAL = Task("y", ("0", "1"), target_type="survival", distribution=Distribution(times=TIMES))
BRIEF = (*QUICK, "explainer.cases=10", "explainer.latent_cases=20", "explainer.lime.samples=128")


def patients(count, seed=0):
    """`stay` is 50 + 10 a, with noise of 3. The hazard of `died` at `days` is exp(a)."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(count, 4)).round(3), columns=list("abcd"))
    event, censored = rng.exponential(np.exp(-table["a"])), rng.exponential(2, count)
    outcomes = {"died": (event <= censored) * 1, "days": np.minimum(event, censored)}
    return table.assign(stay=(50 + 10 * table["a"] + rng.normal(0, 3, count)).round(2), **outcomes)


def predicted(table):
    risks = {f"p_by_{t}": -np.expm1(-t * np.exp(table["a"])) for t in TIMES}
    known = {"id": table.index, "time": table["days"], "label": table["died"], "risk": table["a"]}
    return pd.DataFrame(known | risks)


def test_survival_scores_equal_torchsurvs():
    table = predicted(patients(300))
    found = {k: v["value"] for k, v in score(table, SURVIVAL, table["id"]).items()}
    risk, time = (torch.tensor(table[name].to_numpy()).float() for name in ("risk", "time"))
    event, at = torch.tensor(table["label"].to_numpy() == 1), torch.tensor(TIMES)
    weights = {"weight": get_ipcw(event, time), "weight_new_time": get_ipcw(event, time, at)}
    brier = BrierScore()
    alive = 1 - torch.tensor(table.filter(like="p_by").to_numpy()).float()
    brier(alive, event, time, new_time=at, **weights)
    aurocs = Auc()(risk, event, time, new_time=at, **weights)
    expected = {
        "c_index": ConcordanceIndex()(risk, event, time),
        "uno_c_index": ConcordanceIndex()(risk, event, time, weights["weight"], at[-1]),
        "integrated_brier": brier.integral(),
    } | {f"auroc_by_{t}": own for t, own in zip(TIMES, aurocs, strict=True)}
    assert {k: found[k] for k in expected} == pytest.approx(
        {k: float(v) for k, v in expected.items()}, abs=1e-5
    )
    assert found["observed_to_expected_by_0.8"] == pytest.approx(1, abs=0.12)


def test_ties_in_time_and_in_risk():
    table = predicted(patients(150).round(1))
    t, e, r = (table[name].to_numpy() for name in ("time", "label", "risk"))
    pairs = (e[:, None] == 1) & ((t > t[:, None]) | ((t == t[:, None]) & (e == 0)))
    truth = ((r < r[:, None]) + (r == r[:, None]) / 2)[pairs].mean()
    found = score(table, SURVIVAL, table["id"])["c_index"]
    assert found["low"] < found["value"] == pytest.approx(truth)
    r, e, t = torch.tensor(r), torch.tensor(e == 1), torch.tensor(t) + 1
    theirs = neg_partial_log_likelihood(r.float(), e, t.float(), "efron", reduction="sum")
    assert float(partial_loss(r, e, t)) * len(r) == pytest.approx(float(theirs), rel=1e-5)


def test_the_scores_of_a_number_equal_scikit_learns():
    table = patients(200)
    truth, said = table["stay"], 50 + 10 * table["a"]
    table = pd.DataFrame({"id": table.index, "label": truth, "prediction": said})
    task = Task("stay", HALVES, target_type="number")
    found = score(table.assign(low=said - 3, high=said + 3), task, table["id"])
    expected = {
        "mae": metrics.mean_absolute_error(truth, said),
        "rmse": metrics.root_mean_squared_error(truth, said),
        "r2": metrics.r2_score(truth, said),
        "coverage": ((truth - said).abs() <= 3).mean(),
    }
    assert {name: found[name]["value"] for name in expected} == pytest.approx(expected)


MODELS = ["mlp", "forest", "boosting", "tree", "logistic", "sklearn.ensemble:ExtraTreesRegressor"]


def trained(table, model, folder, *settings):
    methods = "[ig,lrp,occlusion,shap,lime,activation_maximization]" if model == "mlp" else "[shap]"
    own = {"mlp": ["trainer.max_epochs=15"], "forest": ["model.trees=30"]}.get(model, [])
    own += ["model.n_estimators=20", "model.min_samples_leaf=10"] * (":" in model)
    run = wardlight.train(
        table,
        *BRIEF,
        *own,
        *settings,
        experiment="table",
        model=model,
        explain=methods,
        run_dir=folder,
    )
    assert not run.missing
    found = pd.read_parquet(run.folder / "attributions.parquet")
    sizes = found["attribution"].abs().groupby([found["method"], found["feature"]]).sum()
    assert set(sizes.unstack().idxmax(axis=1)) == {"a"}
    checks = run.metrics["checks"].values()
    assert all(own.get("completeness_error", {"max": 0})["max"] <= 0.01 for own in checks)
    return run, wardlight.load(run, **{"model": model} if ":" in model else {})


@pytest.mark.parametrize("model", MODELS)
def test_a_number_is_estimated_covered_and_explained_in_its_unit(model, tmp_path):
    table = patients(800).drop(columns=["died", "days"])
    run, loaded = trained(
        table, model, tmp_path, "data.target=stay", "data.units.stay=hours", "data.keep=[a]"
    )
    assert run.metrics["test"]["r2"]["value"] > 0.8
    new = patients(2000, seed=1)
    found = loaded.predict(new)
    assert list(found) == ["id", "prediction", "low", "high"]
    assert new["stay"].between(found["low"], found["high"]).mean() == pytest.approx(0.9, abs=0.06)
    assert "the estimated stay by about" in (report := run.report.read_text())
    assert " hours." in report


@pytest.mark.parametrize("model", [*MODELS, "cox"])
def test_a_survival_time_is_ranked_calibrated_and_explained(model, tmp_path):
    table = patients(4000 if model == "cox" else 800).drop(columns="stay")
    run, loaded = trained(table, model, tmp_path, "data.target=died", "data.target_time=days")
    assert run.metrics["test"]["c_index"]["value"] > 0.66
    assert list(run.predictions)[:5] == ["id", "fold", "time", "label", "risk"]
    found = loaded.predict(new := patients(500, seed=1))
    for name, risks in found.filter(like="p_by_").items():
        truth = -np.expm1(-float(name[5:]) * np.exp(new["a"]))
        assert (risks - truth).abs().mean() < (0.03 if model == "cox" else 0.1)
    assert "C-index" in run.report.read_text()


@pytest.mark.parametrize("model", ["lstm", "boosting"])
@pytest.mark.parametrize("target", [["cost"], ["complication", "data.target_time=followed"]])
def test_a_log_has_both(model, target, tmp_path):
    log = events.simulate(150)
    case, event = (
        pd.factorize(log["case:concept:name"])[0],
        log["case:complication"].isin([1, "1", "yes"]),
    )
    noise = np.random.default_rng(0).uniform(1, 9, 150)[case]
    own = {"case:cost": noise + 5 * event} if target == ["cost"] else {"case:followed": noise}
    settings = [
        f"data.target={target[0]}",
        *target[1:],
        "explainer.cases=2",
        "explainer.probe=true" * (model == "lstm") or "seed=0",
    ]
    run = wardlight.train(
        log.assign(**own), *BRIEF, *settings, experiment="event_log", model=model, run_dir=tmp_path
    )
    assert not run.missing
    assert run.metrics["target_type"] == ("number" if target == ["cost"] else "survival")
    assert np.isfinite([found["value"] for found in run.metrics["test"].values()]).all()


@pytest.mark.parametrize(
    ("values", "expected"),
    [(range(10), "classes"), (range(51), "number"), ([0.5, 1, 2], "number"), (range(11), None)],
)
def test_the_type_of_an_outcome_follows_from_its_values_or_is_asked(values, expected):
    table = patients(204)[["a", "b"]].assign(y=np.resize(values, 204))
    if expected is None:
        with pytest.raises(wardlight.InputError, match=r"data\.target_type=number"):
            TableSource("y").read(table)
    cohort = TableSource("y", target_type=None if expected else "number").read(table)
    assert cohort.layout.task.target_type == (expected or "number")


@pytest.mark.parametrize(("name", "cox"), [("metabric", 0.632), ("gbsg", 0.656)])
def test_cox_gives_the_published_c_index(name, cox, real_data, tmp_path):
    folder = real_data / "survival"
    data = {"path": folder / f"{name}-train.csv", "test_path": folder / f"{name}-test.csv"}
    data |= {"target": "event", "target_time": "time"}
    run = wardlight.train(
        *QUICK, experiment="table", model="cox", explain="none", data=data, run_dir=tmp_path
    )
    assert run.metrics["test"]["c_index"]["value"] == pytest.approx(cox, abs=6e-4)
