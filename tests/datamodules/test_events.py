import numpy as np
import pandas as pd
import pytest

from datamodules.core.errors import InputError
from datamodules.events.simulator import simulate
from datamodules.events.source import EventSource
from datamodules.events.tabular import as_table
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


def test_an_activity_that_gives_the_outcome_is_named():
    notes = EventSource(target="y").read(traces(*["ab", "axb"] * 20, y=[0, 1] * 20)).notes
    assert [note.split()[2] for note in notes if "gives the outcome" in note] == ["'x'"]
