"""Explanations as users get them: against edited files, their checks, and their sentences."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
import torch

import wardlight
from explain.cases import explain_cases
from explain.checks.faithfulness import summarise
from explain.methods.ig import IntegratedGradients
from explain.question import Question
from explain.results import Explanations
from explain.selection import choose
from explain.wording import sentences
from zoo.core.predictions import prediction_table

CASE = "sim1-00003"


@pytest.fixture(scope="module")
def predictor(run):
    return wardlight.load(run)


@pytest.fixture
def stay(tables):
    """(measurements, stays) of one stay, with at most one value for a variable in an hour."""
    rows, stays = (pd.read_csv(tables / f"{name}.csv") for name in ("measurements", "stays"))
    rows = rows[rows["stay"] == CASE].assign(hour=lambda t: np.ceil(t["time"]).clip(lower=1) - 1)
    return rows.drop_duplicates(["hour", "variable"]), stays[stays["stay"] == CASE]


def test_occluding_equals_editing_the_raw_file(predictor, stay, tmp_path):
    rows, stays = stay
    typical = rows["variable"].map({f.name: f.typical for f in predictor.model.schema.series})

    def risk(edit):
        rows.assign(value=rows["value"].mask(edit, typical)).to_csv(tmp_path / "m.csv")
        return predictor.predict(tmp_path / "m.csv", stays)["p_death"][30]

    found = predictor.explain(rows, stays, methods=["occlusion"], hour=30).attributions
    found = found[found["aspect"] == "value"].sort_values("attribution", key=abs)
    found, whole = found[~found["feature"].isin(["age", "sex"])], risk(rows["time"] < 0)
    kinds = found.groupby([found["feature"].isna(), found["step"].isna()]).tail(1)
    assert len(kinds) == 3
    for row in kinds.itertuples():
        edit = pd.isna(row.feature) | (rows["variable"] == row.feature)
        edit &= True if pd.isna(row.step) else rows["hour"] == row.step
        assert abs(row.attribution) > 1e-4
        assert row.attribution == pytest.approx(whole - risk(edit), abs=1e-6)


def test_an_hour_is_explained_from_the_past_alone(predictor, stay):
    rows, stays = stay
    full = predictor.explain(rows, stays, methods=["ig"], hour=20)
    cut = predictor.explain(rows[rows["time"] <= 21], stays, methods=["ig"], hour=20)
    pd.testing.assert_frame_equal(full.attributions, cut.attributions)
    assert full.attributions["step"].max() == 20


@pytest.mark.parametrize("method", ["ig", "shap"])
@pytest.mark.parametrize("column", ["p_death", "sofa_renal"])
def test_the_rows_add_up_to_the_estimate_and_to_its_change(method, column, predictor, stay):
    predicted = predictor.predict(*stay)[column]
    asked = {"methods": [method], "hour": 30, "concept": None if column == "p_death" else "renal"}
    for since in (None, 18):
        result = predictor.explain(*stay, since=since, **asked)
        case, rows = result.cases.iloc[0], result.attributions
        assert case["estimate"] == pytest.approx(predicted[30], abs=1e-6)
        gap = case["estimate"] - case["baseline_estimate"]
        assert rows["attribution"].sum() == pytest.approx(gap, rel=0.01)
    assert case["earlier_estimate"] == pytest.approx(predicted[18], abs=1e-6)
    assert (rows["attribution"][rows["step"].le(18).fillna(False)] == 0).all()


def test_a_variable_that_was_not_measured_is_named_as_such(predictor, stay):
    rows, stays = stay
    result = predictor.explain(rows[rows["variable"] == "gcs"], stays, methods=["ig"], hour=20)
    told = result.factors.dropna(subset="sentence").query("feature not in ['gcs', 'age', 'sex']")
    assert len(told) > 3
    assert told["sentence"].str.contains(r"not measured \(typically in \d+ hours\)").all()
    assert result.summary()["ig"]["borrowed"]
    assert replace(result).sentences()[0].endswith("[too few cases to check]")


@dataclass
class Shuffled(IntegratedGradients):
    name = "shuffled"

    def attribute(self, parts, seed):
        found = super().attribute(parts, seed)
        for part in found:
            part.features = torch.stack([row[torch.randperm(len(row))] for row in part.features])
        return found


def test_a_shuffled_explanation_fails_the_checks_and_is_marked(simulated):
    model, data, _ = simulated
    torch.manual_seed(0)
    collator, batch = data.collators["test"], next(data.batches("test"))
    table, cohort = prediction_table(model, model(batch), batch), collator.cohort
    chosen = choose(table, cohort, model.task, Question(), 48, 0)
    methods = [IntegratedGradients(), Shuffled()]
    result = Explanations.join(
        explain_cases(model, collator.__getitem__, chosen, methods, Question())
    )
    summary, told = result.summary(), result.told().query("aspect == 'value'")
    assert (summary["ig"]["beats_random"], summary["shuffled"]["beats_random"]) == (True, False)
    assert summary["ig"]["completeness_error"]["max"] <= 0.01
    assert abs(summary["ig"]["agreement"]["shuffled"]) < 0.2
    assert (told["sentence"].str.contains("did not beat") == (told["method"] == "shuffled")).all()


def test_the_interval_is_a_paired_t_interval():
    from scipy.stats import ttest_rel

    own, random = np.random.default_rng(0).normal([[1], [0]], 1, (2, 12))
    values = {"comprehensiveness": own, "sufficiency": own}
    values |= {f"random_{name}": random for name in values}
    rows = pd.DataFrame(values).reset_index(names="id").melt("id", var_name="check")
    found = summarise(rows.assign(method="m", part="value"))["m"]
    gain = found["comprehensiveness"]["gain"]
    assert (gain["low"], gain["high"]) == pytest.approx(
        ttest_rel(own, random).confidence_interval()
    )
    assert gain["low"] > 0
    assert found["beats_random"] is False  # its sufficiency is worse than random


@pytest.mark.parametrize(
    ("amount", "scale", "words"),
    [
        (0.09, "probability", "raised the estimated risk by about 9 points"),
        (-0.004, "probability", "lowered the estimated risk by about 0.4 points"),
        (np.log(1.5), "log-odds", "raised the estimated odds by a factor of about 1.50"),
        (0.09, "vote share", "raised the trees' uncalibrated vote by about 9 points"),
        (-3, "relevance", "lowered the estimated risk (25% of the relevance)"),
    ],
)
def test_a_size_is_on_the_scale_it_claims(amount, scale, words):
    assert sentences.effect(amount, scale, "risk", 0.25) == words


def test_a_sentence_quotes_the_reading(predictor, stay):
    rows, stays = stay
    reading = {"stay": CASE, "time": 31.5, "variable": "bilirubin", "value": 15.2, "unit": "mg/dL"}
    rows = pd.concat([rows[rows["variable"] != "bilirubin"], pd.DataFrame([reading])])
    result = predictor.explain(rows, stays, methods=["ig"], hour=31, concept="liver")
    typical = next(f.typical for f in predictor.model.schema.series if f.name == "bilirubin")
    assert result.sentences()[0].startswith(
        f"Bilirubin 15.2 mg/dL at hour 31 (typical {typical:.3g}) raised the forecast for liver by"
    )
