"""On an outcome that is pure noise, a score above chance can only come from a leak."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import roc_auc_score

from datamodules.core.columns import Columns
from datamodules.core.errors import InputError
from datamodules.core.patients import patients_in
from datamodules.core.splits import REPEATED, STRADDLING, Split, inner_splits
from datamodules.eeg.source import EegSource
from datamodules.events.simulator import simulate as simulate_log
from datamodules.events.source import EventSource
from datamodules.events.tabular import as_table
from datamodules.images.source import ImageSource
from datamodules.module import CohortDataModule
from datamodules.table.simulator import simulate
from datamodules.table.source import TableSource

SOURCE = TableSource("died")


def people(count, rng):
    return pd.DataFrame(
        {
            "age": rng.normal(64, 13, count).round(),
            "sex": rng.choice(["f", "m"], count),
            "weight": rng.normal(80, 15, count).round(1),
            "creatinine": rng.lognormal(0.1, 0.45, count).round(2),
            "sodium": rng.normal(138, 4, count).round(),
            "pulse": rng.normal(80, 14, count).round(),
            "died": rng.permutation(count) % 2,
        }
    )


def respelt(person, rng):
    forms = ("P{}", "p{}", "P{:06d}", " p {} ")
    return [forms[rng.integers(4)].format(number) for number in person]


NAMES = {
    "no id": lambda person, rng: {},
    "new ids": lambda person, rng: {"patient_id": rng.permutation(len(person))},
    "blank ids": lambda person, rng: {
        "study_id": np.where(rng.random(len(person)) < 0.6, "", person.astype(str))
    },
    "respelt": lambda person, rng: {"patient_id": respelt(person, rng)},
    "study_id": lambda person, rng: {"study_id": person},
}
CHANGES = {
    "copies": {},
    "one vital sign": {"pulse": 14},
    "two vital signs": {"pulse": 14, "sodium": 4},
    "all a little": {"pulse": 1, "weight": 0.3, "creatinine": 0.01},
}


def visits(count, each, changes, names, rng):
    person = rng.permutation(np.arange(count).repeat(each))
    table = people(count, rng).iloc[person].reset_index(drop=True)
    for name, spread in CHANGES[changes].items():
        table[name] = (table[name] + rng.normal(0, spread, len(table))).round(2 * (spread < 1))
    return table.assign(**NAMES[names](person, rng)), person


def auroc(data):
    """Of a model that remembers every training row."""
    train, test = (data.collators[part][data.cases[part]] for part in ("train", "test"))
    model = ExtraTreesClassifier(20, random_state=0).fit(train.static, train.labels[:, 0])
    return roc_auc_score(test.labels[:, 0], model.predict_proba(test.static)[:, 1])


WAYS = ["random", "folds", "named", "site", "date", "test file"]


@pytest.mark.parametrize(
    ("names", "changes", "way"),
    [
        (names, list(CHANGES)[(i + j) % 4], way)
        for i, names in enumerate(NAMES)
        for j, way in enumerate(WAYS)
    ],
)
def test_a_run_on_noise_stops_or_scores_within_chance(names, changes, way):
    rng = np.random.default_rng(list(f"{names}{changes}{way}".encode()))
    table, person = visits(240, int(rng.integers(2, 4)), changes, names, rng)
    # Most patients keep to one side, or nobody would be left to test.
    place = np.where(rng.random(len(table)) < 0.3, rng.integers(240, size=len(table)), person)
    parts = {
        "named": np.where(place < 80, "test", "train"),
        "site": place % 6,
        "date": pd.Timestamp("2020-01-01") + pd.to_timedelta(place, "D"),
    }
    try:
        if way == "test file":
            first = SOURCE.read(table[place >= 80])
            data = CohortDataModule(first, SOURCE.read(table[place < 80], like=first.layout))
        elif way in parts:
            cohort = replace(SOURCE, split="part").read(table.assign(part=parts[way]))
            data = CohortDataModule(cohort, test_share=0.4)
        else:
            folds = {"folds": 3, "fold": 1} if way == "folds" else {"test_share": 0.4}
            data = CohortDataModule(SOURCE.read(table), **folds)
    except InputError as error:
        assert any(key in str(error) for key in ("data.test_path", "both sides", "data.id="))
        return
    tested = person[place < 80] if way == "test file" else person[data.cases["test"]]
    standard_error = np.sqrt(1 / (3 * len(set(tested))))
    assert auroc(data) < 0.5 + 3.5 * standard_error
    split = data.split
    used = len(split.train) + len(split.validation) + len(split.test)
    assert used + sum(split.left_out.values()) == len(data.collators["train"].cohort)


@pytest.mark.parametrize("changes", CHANGES)
@pytest.mark.parametrize(("count", "each"), [(300, 2), (100, 6), (20, 30), (1500, 3)])
def test_repeat_visits_with_no_id_are_found(changes, count, each):
    table, person = visits(count, each, changes, "no id", np.random.default_rng(0))
    cohort = replace(
        SOURCE, columns=Columns(keep=("weight", "pulse", "sodium", "creatinine", "age"))
    ).read(table)
    data = CohortDataModule(cohort)
    seen = np.isin(person[data.cases["test"]], person[data.cases["train"]])
    assert seen.mean() < 0.1
    assert len(set(patients_in(cohort).linked)) > 0.85 * count


@pytest.mark.parametrize(("names", "count", "each"), [("respelt", 60, 4), ("study_id", 12, 30)])
def test_ids_join_visits_that_share_only_their_outcome(names, count, each):
    rng = np.random.default_rng(0)
    person = np.arange(count).repeat(each)
    table = people(len(person), rng).assign(died=person % 2, **NAMES[names](person, rng))
    assert pd.factorize(SOURCE.read(table).patients)[0].tolist() == person.tolist()


def test_respelt_ids_are_one_patient_in_any_cohort(cohort):
    person = np.arange(len(cohort)) // 3
    spelt = replace(cohort, patients=np.array(respelt(person, np.random.default_rng(0))))
    assert pd.factorize(patients_in(spelt).linked)[0].tolist() == person.tolist()
    for split in inner_splits(spelt, np.arange(len(cohort)), 3, 0):
        assert not set(person[split.train]) & set(person[split.validation])


def repeated(cohort, cases):
    """These cases, under new ids."""
    names, rows = np.char.add("new", np.arange(len(cases)).astype(str)), cohort.rows(cases)
    return replace(
        cohort,
        ids=names,
        patients=names,
        offsets=np.r_[0, cohort.lengths[cases].cumsum()],
        static=cohort.static[cases],
        series=cohort.series[rows],
        labels=cohort.labels[cases if len(cohort.labels) == len(cohort) else rows],
    )


@pytest.mark.parametrize("kind", ["table", "log", "log as a table", "icu", "eeg", "images"])
def test_copies_of_any_kind_are_found_and_different_cases_are_not(kind, cohort):
    cohort = {
        "table": lambda: SOURCE.simulated(300),
        "log": lambda: EventSource().simulated(200),
        "log as a table": lambda: as_table(EventSource().simulated(200), None),
        "icu": lambda: cohort,
        "eeg": lambda: EegSource(2, 32).simulated(200),
        "images": lambda: ImageSource(16).simulated(100),
    }[kind]()
    with pytest.raises(InputError, match=r"of the 40 cases in data\.test_path.*copies"):
        CohortDataModule(cohort, repeated(cohort, np.arange(40)))
    source = np.r_[np.arange(len(cohort)), np.arange(50)]
    linked = patients_in(repeated(cohort, source)).linked
    assert pd.factorize(linked)[0].tolist() == source.tolist()


def test_copies_in_a_test_file_are_found_among_few_columns():
    table = people(400, np.random.default_rng(0))[["age", "sex", "sodium", "died"]]
    first = SOURCE.read(table[:300])
    assert not CohortDataModule(first, SOURCE.read(table[300:], like=first.layout)).split.left_out
    with pytest.raises(InputError, match="copies"):
        CohortDataModule(first, SOURCE.read(table[:100], like=first.layout))


def test_a_few_tested_patients_are_left_out_of_training():
    table = people(500, np.random.default_rng(0)).assign(platelets=lambda t: t.index * 7.1 % 400)
    first = SOURCE.read(table[:302])
    data = CohortDataModule(first, SOURCE.read(table[300:], like=first.layout))
    assert data.split.left_out == {REPEATED: 2}
    assert max(data.cases["train"].max(), data.cases["validation"].max()) == 299
    cases = np.arange(500)
    own = Split(cases[:300], cases[300:400], cases[400:])
    data = CohortDataModule(SOURCE.read(table.assign(patient_id=cases % 490)), split=own)
    assert (data.cases["train"].min(), data.split.left_out) == (10, {REPEATED: 10})


@pytest.mark.parametrize("by", ["site", "date"])
def test_sites_and_periods_do_not_overlap(by):
    rng = np.random.default_rng(0)
    person = np.arange(600) // 2
    place = np.where(rng.random(600) < 0.1, rng.integers(300, size=600), person)
    part = place // 10 if by == "site" else pd.Timestamp("2020") + pd.to_timedelta(place, "D")
    table = people(600, rng).assign(patient_id=person, part=part)
    split = CohortDataModule(replace(SOURCE, split="part").read(table)).split
    known = np.r_[split.train, split.validation]
    if by == "date":
        assert part[known].max() < part[split.test].min()
    assert not set(part[known]) & set(part[split.test])
    assert not set(person[known]) & set(person[split.test])
    assert split.left_out == {STRADDLING: 600 - len(known) - len(split.test)}


@pytest.mark.parametrize("share", [0.4, 0.8, 0.9])
@pytest.mark.parametrize("source", ["age", "ward"])
def test_a_column_that_is_filled_in_for_some_deaths_alone_stops(share, source):
    table = simulate(300)
    filled = (table["died"] == 1) & (np.random.default_rng(0).random(300) < share)
    with pytest.raises(InputError, match=r"data\.drop=\[extra\]"):
        SOURCE.read(table.assign(extra=table[source].where(filled)))


@pytest.mark.parametrize("events", [3, 9])
@pytest.mark.parametrize("words", [[0, 1], ["home", "morgue"]])
def test_a_copy_of_a_rare_label_stops(events, words):
    died = (np.arange(200) < events).astype(int)
    with pytest.raises(InputError, match=r"data\.drop=\[extra\]"):
        SOURCE.read(simulate(200).assign(died=died, extra=np.array(words)[died]))


def test_harmless_names_pass_and_follow_up_times_do_not():
    table = simulate(300)
    harmless = [
        "door_to_balloon_time",
        "nipple_discharge",
        "aPTT time",
        "time_to_antibiotics",
        "symptom_days",
    ]
    late = [
        "time",
        "N_Days",
        "time_to_death",
        "ICU days",
        "discharge_to",
        "weight_at_discharge",
        "OS.time",
    ]
    table = table.assign(**dict.fromkeys(harmless + late, table["sodium"]))
    late.append("time_to_relapse")
    table["time_to_relapse"] = table["sodium"] - 5 * table["died"]
    with pytest.raises(InputError) as stop:
        SOURCE.read(table)
    assert [name for name in table if f"'{name}'" in str(stop.value)] == late


@pytest.mark.parametrize("name", ["SEQN", "respondent"])
def test_serial_numbers_are_no_input(name):
    table = people(100, np.random.default_rng(0))
    numbers = 50_000 + np.random.default_rng(0).integers(1, 9, 100).cumsum()
    assert len(SOURCE.read(table.assign(**{name: numbers})).layout.static) == 6


def test_copied_cases_in_a_log_score_within_chance():
    log = simulate_log(150)
    case = pd.factorize(log["case:concept:name"])[0]
    log["case:complication"] = np.random.default_rng(0).integers(2, size=150)[case]
    copies = [log.assign(**{"case:concept:name": case + 150 * i}) for i in range(3)]
    cohort = as_table(EventSource("complication").read(pd.concat(copies)), None)
    assert auroc(CohortDataModule(cohort, test_share=0.4)) < 0.5 + 3.5 / np.sqrt(3 * 60)


def test_the_few_cases_of_a_rare_class_may_be_alike():
    rng = np.random.default_rng(0)
    table = people(250, rng).assign(**{f"sign{i}": rng.choice(list("abc"), 250) for i in range(10)})
    table.loc[:3, "sign0":] = "not applicable"
    table.loc[:3, "died"] = 2
    assert CohortDataModule(SOURCE.read(table)).split.joined == 0
