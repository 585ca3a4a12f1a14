"""MIMIC-IV, MEDS, PhysioNet 2019 and mapped tables, as generated files and as the real ones."""

import numpy as np
import pandas as pd
import pytest
import torch

import wardlight
from datamodules.core.collate import Collator
from datamodules.core.errors import InputError
from datamodules.core.fitting import fit_schema
from datamodules.icu.catalogue import ORGANS
from datamodules.icu.readers.mimic import stream
from datamodules.icu.simulator import simulate
from datamodules.icu.source import IcuSource
from tests.helpers import column, icu, write_physionet2012
from tests.icu_files import START, write_meds, write_mimic, write_physionet2019
from zoo.saving import build


def predictions(model, cohort):
    batch = Collator(cohort, model.schema)[np.arange(len(cohort))]
    with torch.no_grad():
        return dict(zip(cohort.ids, model(batch).probabilities[..., 1], strict=True))


def assert_causal(source, whole, cut, hours):
    """The first `hours` predictions from the cut files are those from the whole ones."""
    cohort = source.read(*whole)
    torch.manual_seed(0)
    model = build("lstm", fit_schema(cohort, np.arange(len(cohort)))).eval()
    before, after = (
        predictions(model, cohort),
        predictions(model, source.read(*cut, labelled=False)),
    )
    for name in before:
        torch.testing.assert_close(before[name][:hours], after[name][:hours], atol=1e-6, rtol=0)
    assert any(
        not torch.equal(before[n][hours + 5 : hours + 6], after[n][hours + 5 : hours + 6])
        for n in before
    )


@pytest.mark.parametrize("hours", [3, 17])
def test_cutting_the_raw_files_leaves_earlier_predictions_unchanged(hours, tmp_path):
    for name, write, mapping in (
        ("mimic", write_mimic, None),
        ("meds", write_meds, "mimic4"),
        ("2019", write_physionet2019, None),
    ):
        whole, cut = write(tmp_path / name), write(tmp_path / f"{name} cut", until=hours)
        assert_causal(IcuSource(mapping=mapping), [whole], [cut], hours)
    rows, stays, _ = simulate(10)
    assert_causal(IcuSource(), [rows, stays], [rows[rows["time"] <= hours], stays], hours)
    whole, cut = (write_physionet2012(tmp_path / name) for name in ("2012", "2012 cut"))
    for file in (cut / "set-a").iterdir():
        header, *lines = file.read_text().splitlines()
        file.write_text("\n".join([header, *(line for line in lines if int(line[:2]) < hours)]))
    assert_causal(IcuSource(), [whole], [cut], hours)


def test_mimic_inputs_are_as_known_and_targets_follow_mimic_code(tmp_path, monkeypatch):
    folder = write_mimic(tmp_path)
    cohort = IcuSource().read(folder)
    assert cohort.exclusions["stays of minors"] == 1
    assert len(cohort) == 11
    first = slice(0, cohort.lengths[0])
    # Creatinine 5.5 is drawn at 2:30 and stored at 4:10. The patient is intubated from 10:00.
    assert np.flatnonzero(column(cohort, "creatinine")[first] > 5).tolist() == [4]
    assert cohort.concepts_past[1:3, list(ORGANS).index("renal")].tolist() == [0, 4]
    assert "gcs" not in [feature.name for feature in cohort.layout.series]
    assert (column(cohort, "intubated")[11], column(cohort, "gcs_verbal")[11]) == (1, 1)
    assert cohort.concepts[11, list(ORGANS).index("cns")] == 0
    np.testing.assert_allclose(column(cohort, "norepinephrine")[4:9], [np.nan, 0.2, 0.2, 0, np.nan])
    assert column(cohort, "temperature")[0] == pytest.approx(37)
    assert cohort.labels[first].tolist() == [0] * 15 + [1] * 20

    monkeypatch.setattr(stream, "STAYS_PER_SHARD", 5)
    pd.testing.assert_frame_equal(IcuSource().sofa(folder), wardlight.sofa(folder))
    sharded = IcuSource().read(folder, labelled=False)
    assert sharded.ids.tolist() != cohort.ids.tolist()
    np.testing.assert_array_equal(
        sharded.series[sharded.rows(sharded.ids.argsort())], cohort.series
    )


def test_meds_honours_its_splits_and_counts_only_deaths_in_hospital(tmp_path):
    cohort = IcuSource(mapping="mimic4").read(write_meds(tmp_path))
    assert dict(zip(cohort.patients, cohort.sets, strict=True))["11"] == "held_out"
    assert sorted(map(int, cohort.patients[cohort.outcomes() == 1])) == [0, 3, 6, 9]
    np.testing.assert_allclose(column(cohort, "norepinephrine")[5:8], [0.2, 0.3, 0])
    with pytest.raises(InputError, match=r"data\.mapping"):
        IcuSource().read(tmp_path)


def test_long_and_wide_with_dates_or_offsets_give_one_cohort(tmp_path):
    rows, stays, _ = simulate(12)
    rows = rows.drop_duplicates(["stay", "time", "variable"])
    expected = IcuSource().read(rows, stays)
    (tmp_path / "m.yaml").write_text(
        "columns: {stay: Encounter}\ntime_unit: minutes\n"
        "variables:\n  Krea: {name: creatinine, unit: umol/l}\n"
    )
    wide = rows.pivot(index=["stay", "time"], columns="variable", values="value").reset_index()
    wide = wide.assign(Krea=wide.pop("creatinine") * 88.42, fio2=wide["fio2"] * 100)
    for clock in (
        lambda t: (t * 60).round(6),
        lambda t: START + pd.to_timedelta(t, "h").dt.round("s"),
    ):
        described = stays.assign(
            admission_time=START, **{n: clock(stays[n]) for n in ("death_time", "discharge_time")}
        )
        for name, table in {
            "measurements": wide.assign(time=clock(wide["time"])),
            "stays": described,
        }.items():
            table.rename(columns={"stay": "Encounter"}).to_csv(
                tmp_path / f"{name}.csv", index=False
            )
        found = IcuSource(mapping=str(tmp_path / "m.yaml")).read(tmp_path)
        assert found.layout == expected.layout
        for name in ("series", "labels"):
            np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "value", "unit"),
    [("creatinine", 90, "µmol/L"), ("bilirubin", 12, "µmol/L"), ("pao2", 11, "kPa")],
)
def test_an_undeclared_unit_stops_the_run_and_is_named(name, value, unit):
    stays = {"stay": range(40), "died": [0] * 40}
    with pytest.raises(InputError, match=f"'{name}'.*look like {unit}"):
        icu([(stay, 1, name, value) for stay in range(40)], stays)


def test_undeclared_minutes_and_a_misspelt_mapping_stop_the_run(tmp_path):
    with pytest.raises(InputError, match="time_unit"):
        icu([("a", 3000, "map", 70)], {"stay": ["a"], "died": [0]})
    (tmp_path / "m.yaml").write_text("variables: {crea: kreatinine}")
    with pytest.raises(InputError, match="Did you mean 'creatinine'"):
        IcuSource(mapping=str(tmp_path / "m.yaml")).simulated(5)


def test_an_unmapped_variable_that_is_the_outcome_stops_the_run():
    rows, stays, _ = simulate(100)
    label = stays.assign(time=1, variable="Label", value=stays["death_time"].notna().astype(float))
    rows = pd.concat([rows, label.filter(list(rows))])
    with pytest.raises(InputError, match=r"'label' alone.*data\.drop"):
        IcuSource().read(rows, stays)
    assert (
        IcuSource(drop=("Label",)).read(rows, stays).digest() == IcuSource().simulated(100).digest()
    )
    with pytest.raises(InputError, match="Did you mean 'label'"):
        IcuSource(drop=("lable",)).read(rows, stays)


def test_another_outcome_and_an_unmapped_variable():
    rows = [("a", time, "Own Score", 3) for time in range(1, 31)]
    cohort = icu(
        rows, {"stay": ["a"], "aki": [28.5], "death_time": [40]}, target_time="aki", horizon=6
    )
    assert (cohort.layout.task.outcome, cohort.labels.tolist()) == (
        "aki within 6 h",
        [0] * 22 + [1] * 6,
    )
    assert [feature.name for feature in cohort.layout.series] == ["own_score"]


def test_sofa_equals_mimic_codes_on_the_demo(real_data):
    theirs = pd.read_csv(real_data / "mimic-iv-demo-sofa/sofa.csv.gz", dtype={"stay_id": str})
    theirs = theirs.sort_values(["stay_id", "hr"], ignore_index=True)
    ours = wardlight.sofa(real_data / "mimic-iv-demo")
    assert ours["end_time"].astype(str).tolist() == theirs["endtime"].tolist()
    for organ in ORGANS:
        assert ours[organ].tolist() == theirs[f"{organ}_24hours"].tolist(), organ


def test_the_eicu_demo_has_the_exact_label(real_data):
    cohort = IcuSource(mapping="eicu_demo").read(real_data / "eicu-demo-hourly")
    assert (cohort.labels.sum(), cohort.outcomes().sum(), len(set(cohort.patients))) == (
        2192,
        115,
        1751,
    )
    assert len(cohort.series) == 124094 - 115
