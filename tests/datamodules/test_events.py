import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from datamodules.core.columns import Columns
from datamodules.core.errors import InputError
from datamodules.events.simulator import simulate
from datamodules.events.source import EventSource
from datamodules.events.tabular import as_table
from datamodules.module import CohortDataModule
from tests.helpers import column, write_xes
from wardlight.config.compose import configure
from wardlight.run import sources

SOURCE = EventSource(target="complication")


@pytest.fixture(scope="module")
def log():
    return simulate(40)


def traces(*cases, **of_cases):
    """One day between events; each case is a string of one-letter activities."""
    rows = [
        {"case": f"c{i}", "activity": name, "time": day} | {k: v[i] for k, v in of_cases.items()}
        for i, case in enumerate(cases)
        for day, name in enumerate(case)
    ]
    return pd.DataFrame(rows)


def test_every_form_of_a_log_gives_the_same_cohort(log, tmp_path):
    log.to_csv(tmp_path / "pm4py.csv")
    log.sample(frac=1, random_state=0).to_parquet(tmp_path / "shuffled.parquet")
    names = ["Case ID", "Activity", "Complete Timestamp", "ward", "cost", "age", "complication"]
    disco = log.set_axis(names, axis=1)
    disco.to_csv(
        tmp_path / "disco.csv", sep=";", decimal=",", index=False, date_format="%d.%m.%Y %H:%M"
    )
    once = disco.assign(
        complication=disco["complication"].mask(disco["Case ID"].duplicated("last"))
    )
    once.to_csv(tmp_path / "outcome on the last row.csv", index=False)
    write_xes(tmp_path / "plain.xes", log)
    write_xes(tmp_path / "packed.xes.gz", log)
    expected = SOURCE.read(log)
    assert [f.name for f in expected.layout.features] == [
        "activity",
        "cost",
        "ward",
        "elapsed",
        "age",
    ]
    for file in tmp_path.iterdir():
        assert SOURCE.read(file).digest() == expected.digest(), file.name


def test_time_zones_count_and_ties_keep_the_files_order():
    times = ["2024-01-01T12:00+02:00", "2024-01-01T10:00Z", "2024-01-01T11:00+05:00"] * 2
    log = traces("BAC", "BAC", complication=[0, 1]).assign(time=times)
    cohort = SOURCE.read(log)
    assert column(cohort, "activity")[:3].tolist() == [2, 1, 0]
    np.testing.assert_allclose(column(cohort, "elapsed")[:3] * 24, [0, 4, 4], atol=1e-5)


def test_a_later_activity_is_predicted_from_the_prefix_alone():
    log = traces("ABX", "ABCD", "AXB", "A", "BACCX", bill=[1, 2, 3, 4, 5])
    cohort = EventSource(target_activity="x", prefix=2).read(log)
    assert (cohort.ids.tolist(), cohort.labels.tolist()) == (["c0", "c1", "c4"], [1, 0, 1])
    assert cohort.layout.series[0].categories == ("A", "B")
    assert (cohort.layout.static, column(cohort, "elapsed").max()) == ((), 1)
    assert list(cohort.exclusions.values()) == [1, 1]
    assert as_table(cohort, None).static[:, [0, -1]].tolist() == [[2, 1]] * 3
    asked = EventSource(target_activity="X", prefix=2, static=("bill",)).read(log)
    assert asked.static[:, 0].tolist() == [1, 2, 5]


def test_counts_and_positions():
    cohort = SOURCE.read(traces("ABA", "B", complication=[0, 1]))
    counts, positions = as_table(cohort, None), as_table(cohort, 2)
    assert counts.static.tolist() == [[3, 2, 1, 2], [1, 0, 1, 0]]
    assert [f.label for f in positions.layout.static][1:3] == ["Activity_0", "Activity_1"]
    np.testing.assert_array_equal(positions.static[:, 1:3], [[0, 1], [1, np.nan]])
    assert "1 cases have more than" in positions.notes[-1]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-200], r"not well-formed XML.*line \d+"),
        (lambda text: text.replace("T", "Q", 1).replace("2024-", "20x4-", 1), r"line 9.*no date"),
        (lambda text: '<!DOCTYPE log [<!ENTITY a "b">]>' + text, "line 1: XML entities"),
        (lambda text: text.replace("sim0-00001", "sim0-00000"), "a second trace"),
        (lambda text: "<a>" * 100, "nested more than"),
        (lambda text: "<log/>", "no events"),
        (
            lambda text: text.replace(
                '<event><string key="concept:name"', '<event><string key="x"'
            ),
            r"data\.activity",
        ),
    ],
)
def test_a_broken_log_gets_a_message_with_the_place(log, tmp_path, damage, message):
    file = write_xes(tmp_path / "log.xes", log)
    file.write_text(damage(file.read_text()))
    with pytest.raises(InputError, match=message):
        SOURCE.read(file)


def test_an_event_attribute_that_restates_the_outcome_stops_the_run():
    log = simulate(100)
    last = ~log["case:concept:name"].duplicated("last")
    with pytest.raises(InputError, match="'result' alone"):
        SOURCE.read(log.assign(result=log["case:complication"].where(last)))


def test_an_outcome_that_varies_within_a_case_is_refused():
    with pytest.raises(InputError, match=r"row 2.*differs within its case"):
        SOURCE.read(traces("AB", "AB").assign(complication=[0, 1, 1, 1]))


@pytest.mark.parametrize(
    ("name", "activity"),
    [("running-example", "pay compensation"), ("roadtraffic100traces", "Payment")],
)
def test_real_logs_as_xes_and_as_csv(real_data, name, activity):
    source = EventSource(target_activity=activity, prefix=2)
    xes, csv = (source.read(real_data / f"event-logs/{name}.{end}") for end in ("xes", "csv"))
    assert (xes.digest(), xes.layout) == (csv.digest(), csv.layout)


def test_the_cleaning_of_bpic2011(real_data):
    (cohort,) = sources.cohorts(
        configure({"experiment": "bpic2011", "data.path": real_data / "bpic2011"}).data
    )
    assert cohort.class_counts() == {"106": 218, "M11": 172, "M13": 309, "M14": 120, "M16": 232}
    assert [f.name for f in cohort.layout.static] == ["age", "treatment_code", "years"]
    assert (cohort.lengths.max(), cohort.ids[0]) == (1814, "00000000")


@pytest.mark.parametrize("prefix", [None, 2])
def test_a_patients_cases_stay_together(prefix):
    log = traces(*["ab", "ba"] * 30, y=[0, 0, 1] * 20, **{"Patient ID": np.arange(60) // 2})
    cohort = EventSource(target="y", prefix=prefix).read(log)
    assert cohort.patients.tolist() == [str(int(case[1:]) // 2) for case in cohort.ids]


@pytest.mark.parametrize("deaths", [["axb"] * 5, ["axb"] * 4 + ["ab"]])
def test_an_activity_that_gives_the_outcome_stops_until_it_is_dropped_or_kept(deaths):
    log = traces(*["ab"] * 40, *deaths * 4, y=[0] * 40 + [1] * 20)
    with pytest.raises(InputError, match=r"^'x' alone.*data\.drop=\[x\]"):
        EventSource("y").read(log)
    dropped = EventSource("y", columns=Columns(drop=("X",)))
    cohort = dropped.read(log)
    assert set(cohort.lengths) == {2}
    assert set(dropped.read(log, labelled=False, like=cohort.layout).lengths) == {2}
    assert EventSource("y", columns=Columns(keep=("x",))).read(log).lengths.max() == 3


@pytest.mark.parametrize("blank", [[0], [4], [1, 2], slice(1, None, 3)])
@pytest.mark.parametrize("mark", ["", "case:"])
def test_blank_cells_leave_a_case_attribute_what_it_is(blank, mark):
    own = {
        "patient_id": np.arange(60) // 2,
        "length_of_stay": np.arange(60) % 7,
        "age": [50, 61] * 30,
    }
    log = traces(*["abc", "bac"] * 30, y=[0, 0, 1] * 20, **{mark + k: v for k, v in own.items()})
    holed = log.astype(dict.fromkeys(log.columns[4:], "Int64"))
    holed.iloc[blank, 4:] = pd.NA
    source = EventSource("y", prefix=2)
    assert source.read(holed).digest() == source.read(log).digest()
    with pytest.raises(InputError, match="'length_of_stay' is named like"):
        EventSource("y").read(holed)


def test_an_attribute_of_one_event_in_each_case_stays_with_that_event():
    log = traces(*["abc"] * 20, y=[0, 1] * 10)
    cohort = EventSource("y").read(log.assign(crp=[None, 5, None] * 20))
    assert np.isnan(column(cohort, "crp")[:3]).tolist() == [True, False, True]


@pytest.mark.parametrize("comments", [3, 60])
def test_one_off_comments_never_reach_a_model(comments):
    log = simulate(100)
    comment = np.array(["seen", "to review"] * len(log), dtype=object)[: len(log)]
    comment[: 20 * comments : 20] = [f"call Mrs Secret{i}" for i in range(comments)]
    cohort = SOURCE.read(log.assign(comment=comment))
    for form in (cohort, as_table(cohort, None), as_table(cohort, 12)):
        schema = str(CohortDataModule(form).schema)
        assert ("Secret" in schema, "to review" in schema) == (False, comments == 3)


def test_an_activity_that_starts_and_completes_is_one_event(log, tmp_path):
    starts = log.assign(**{"time:timestamp": log["time:timestamp"] - pd.Timedelta("10min")})
    both = pd.concat([starts, log], keys=["start", "COMPLETE"], names=["lifecycle:transition"])
    # An activity that never completes still took place.
    both = pd.concat([both, log[:1].assign(**{"concept:name": "Open"}).set_axis(both.index[:1])])
    file = write_xes(tmp_path / "log.xes", both.reset_index(level=0))
    cohort, plain = SOURCE.read(file), SOURCE.read(log)
    assert (cohort.lengths - plain.lengths).tolist() == [1] + [0] * 39
    np.testing.assert_allclose(column(cohort, "elapsed")[-50:], column(plain, "elapsed")[-50:])
    assert len(cohort.layout.series) == len(plain.layout.series)
    asked = replace(SOURCE, attributes=("lifecycle:transition",))
    assert asked.read(file).lengths.sum() == len(both)


@pytest.mark.parametrize("seed", range(12))
def test_every_event_and_case_is_used_or_counted(seed):
    rng = np.random.default_rng(seed)
    cases = ["".join(rng.choice(list("abcdx"), rng.integers(1, 8))) for _ in range(50)]
    log = traces(*cases, y=rng.choice([0, 1, None], 50))
    log["lifecycle:transition"] = rng.choice(["start", "complete"], len(log))
    source = (
        EventSource("y"),
        EventSource("y", prefix=3),
        EventSource(target_activity="x", prefix=2),
    )[seed % 3]
    cohort = replace(source, columns=Columns(drop=("d",) * (seed % 2))).read(log)
    (note,) = (note for note in cohort.notes if "events are used" in note)
    used, *unused = map(int, re.findall(r"\d+", note))
    assert (used, used + sum(unused)) == (len(cohort.series), len(log))
    assert len(cohort) + sum(cohort.exclusions.values()) == 50
