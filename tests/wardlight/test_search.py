"""Tuning: its grammar, Optuna's part, and whole searches."""

import json
import signal

import numpy as np
import pandas as pd
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from torch import nn

import wardlight
from datamodules.core.splits import split_patients
from datamodules.table import simulator
from datamodules.table.source import TableSource
from tests.helpers import QUICK
from wardlight import InputError
from wardlight.search.plan import Plan
from wardlight.search.trials import Trial, next_point

TABLE = (*QUICK, "experiment=table", "data.target=died", "explain=none", "explainer.latent_cases=0")


class Linear(nn.Module):
    """Stops the process, as Ctrl-C would, after so many training steps."""

    steps_left = np.inf

    def __init__(self, inputs, outputs):
        super().__init__()
        self.layer = nn.Linear(inputs, outputs)

    def forward(self, x, lengths):
        Linear.steps_left -= self.training
        if Linear.steps_left < 0:
            Linear.steps_left = np.inf
            signal.raise_signal(signal.SIGINT)
        return self.layer(x)


def test_ranges_are_read_as_hydra_reads_them():
    plan = Plan.of(
        {
            "model": "lstm",
            "model.hidden_size": "interval(8,64)",
            "optimizer.learning_rate": "tag(log, interval(1e-4, 1e-2))",
            "encoder.variable_dropout": "range(0.1,0.4,0.1)",
            "data.batch_size": "choice(16,32)",
        }
    )
    assert [axis.distribution for axis in plan.axes.values()] == [
        IntDistribution(8, 64),
        FloatDistribution(1e-4, 1e-2, log=True),
        FloatDistribution(0.1, 0.3, step=0.1),
        CategoricalDistribution(["16", "32"]),
    ]
    assert (plan.trials, plan.is_grid, plan.prunes) == (20, False, True)


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["seed=range(3)"], "seed cannot be searched"),
        (["optimizer.learning_rate=tag(log,interval(0,1))"], "must lie above 0"),
        (["optimizer.learning_rate=interval(0.1"], "Write a range like"),
        (["encoder.variable_dropout=interval(0,1)"], "Give less than 1"),
        (["optimizer.patience=1,2", "search.trails=3"], "Did you mean 'search.trials'"),
        (["optimizer.patience=1,2", "search.trials=0"], "above 0"),
    ],
)
def test_a_mistake_stops_a_search_before_it_begins(words, reason, tmp_path):
    with pytest.raises(InputError, match=reason):
        wardlight.train("-m", *words, run_dir=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def explored(overrides, score):
    plan, done = Plan.of(overrides), []
    while len(done) < plan.trials and (point := next_point(plan, done, (0, 0))):
        done.append(Trial(point, "complete", {"auroc": score(*point.values())}))
    return [next(iter(trial.point.values())) for trial in done]


def test_later_trials_close_in_on_the_best_value_and_none_is_repeated():
    tried = explored({"optimizer.weight_decay": "interval(0,1)"}, lambda x: -abs(x - 0.8))
    # Half of all random points would be over 0.3 away.
    assert np.median(np.abs(np.array(tried[-10:]) - 0.8)) < 0.15
    assert sorted(explored({"optimizer.patience": "interval(1,7)"}, float)) == [*range(1, 8)]


def test_a_stopped_search_ends_as_an_unbroken_one(tmp_path):
    words = ("-m", simulator.simulate(300), *TABLE, "trainer.max_epochs=3", "data.batch_size=128")
    words += ("optimizer.learning_rate=tag(log,interval(0.001,0.3))", "search.trials=7")
    whole = wardlight.train(*words, model=Linear, run_dir=tmp_path / "whole")
    Linear.steps_left = 22
    with pytest.raises(KeyboardInterrupt):
        wardlight.train(*words, model=Linear, run_dir=tmp_path / "broken")
    record = (first := tmp_path / "broken/search/0/trial-0.json").read_text()
    assert json.loads(record)["state"] == "complete"
    with pytest.raises(InputError, match="never imports code"):
        wardlight.train(resume=tmp_path / "broken")
    with pytest.raises(InputError, match="seed differs"):
        wardlight.train(resume=tmp_path / "broken", model=Linear, seed=1)
    resumed = wardlight.train(resume=tmp_path / "broken", model=Linear)
    tables = [
        pd.read_csv(run.folder / "search.csv").drop(columns="seconds") for run in (whole, resumed)
    ]
    pd.testing.assert_frame_equal(*tables)
    assert resumed.metrics == whole.metrics and first.read_text() == record


def test_a_trial_that_lags_is_pruned_and_one_that_diverges_fails(tmp_path):
    words = ("-m", simulator.simulate(300), *TABLE, "trainer.max_epochs=3", "search.prune=true")
    rates = "optimizer.learning_rate=0.3,0.25,0.2,0.15,0.1,0.00001,1e30"
    run = wardlight.train(*words, rates, model=Linear, test=False, run_dir=tmp_path / "run")
    found = pd.read_csv(run.folder / "search.csv").sort_values("setting")
    assert found["state"].tolist() == ["complete"] * 5 + ["pruned", "failed"]
    assert len(Trial.read(run.folder / "search/5/trial-0.json").curve) == 1


def test_a_folds_test_patients_steer_nothing_in_its_search(tmp_path, monkeypatch):
    """Their values are scrambled, which changes what the other fold finds, and not this one."""
    table = simulator.simulate(500)
    words = ("-m", *TABLE, "model=tree", "model.min_leaf=interval(2,60)", "search.trials=3")
    monkeypatch.setattr("wardlight.search.trials.RANDOM_TRIALS", 1)

    def searched(name):
        run = wardlight.train(table, *words, folds=2, test=False, run_dir=tmp_path / name)
        found = pd.read_csv(run.folder / "search.csv").drop(columns="seconds")
        return [found[found["fold"] == fold] for fold in (0, 1)]

    before = searched("before")
    cohort = TableSource(target="died").read(table)
    tested = split_patients(cohort, seed=0, validation=0.15, test=0.2, folds=2).test
    table.loc[tested, "creatinine"] = table["creatinine"].to_numpy()[tested[::-1]]
    after = searched("after")
    assert before[0].equals(after[0]) and not before[1].equals(after[1])
