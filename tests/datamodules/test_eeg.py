import tracemalloc

import numpy as np
import pytest

from datamodules.core.collate import Collator
from datamodules.core.errors import InputError
from datamodules.core.fitting import fit_schema
from datamodules.core.sampling import Batches
from datamodules.eeg import windows
from datamodules.eeg.channels import eeg_among
from datamodules.eeg.marks import is_seizure
from datamodules.eeg.source import EegSource
from datamodules.module import CohortDataModule
from tests.eeg_files import write_edf, write_recordings

SUMMARY = """Data Sampling Rate: 256 Hz

File Name: chb01_01.edf
File Start Time: 11:42:54
File End Time: 12:42:54
Number of Seizures in File: 2
Seizure 1 Start Time: 5 seconds
Seizure 1 End Time:  9 seconds
Seizure 2 Start Time: 16 seconds
Seizure 2 End Time: 18 seconds
"""


def wave(rate, seconds=24, hertz=5.0):
    return 100 * np.sin(2 * np.pi * hertz * np.arange(rate * seconds) / rate)


@pytest.mark.parametrize(
    "form", ["durations", "pairs", "token durations", "summary", "bids", "bids as Excel saves it"]
)
def test_every_form_of_marks_gives_the_same_seconds(form, tmp_path):
    notes = {
        "durations": [(5, 4, "Seizure"), (12, 2, "non-seizure"), (16, 2, "SZ")],
        "token durations": [
            (5, 1, "EEG sz onset"),
            (9, 1, "sz end"),
            (16, 2, "seizure, free text"),
        ],
        "pairs": [
            (5, None, "sz onset"),
            (9, None, "sz end"),
            (16, 0, "Ictal"),
            (18, 0, "ictal offset"),
        ],
    }
    write_edf(tmp_path / "chb01_01.edf", [("Cz", wave(256))], 256, notes.get(form))
    if form == "summary":
        (tmp_path / "chb01-summary.txt").write_text(SUMMARY, newline="\r\n")
    if form == "bids":
        rows = "onset\tduration\ttrial_type\n16\t2\tseizure\n0\tn/a\tbckg\n5.0\t4\tseizure\n"
        (tmp_path / "chb01_01_events.tsv").write_text(rows)
    if "Excel" in form:
        rows = "Onset;Duration;Trial type\r\n5,0;4,0;Seizure \r\n16,0;2,0;seizure\r\n"
        (tmp_path / "chb01_01_events.csv").write_text(rows, "utf-8-sig")
    cohort = EegSource().read(tmp_path)
    assert np.flatnonzero(cohort.marks.reshape(24, 128).all(1)).tolist() == [5, 6, 7, 8, 16, 17]
    assert cohort.marks.sum() == 6 * 128
    assert cohort.labels.tolist() == [0, 1, 1, 0, 1, 0]


@pytest.mark.parametrize(
    "text",
    [
        "interictal",
        "Post-ictal",
        "no seizure",
        "seizure-free",
        "size",
        "no clinical seizure",
        "antiseizure drug",
        "seizure button",
    ],
)
def test_words_that_are_no_seizure(text):
    assert not is_seizure(text, None)


@pytest.mark.parametrize(
    ("rate", "unit", "factor"), [(128, "uV", 1), (250, "mV", 1e-3), (100, "V", 1e-6)]
)
def test_rates_and_units_give_the_same_wave_with_no_seam(rate, unit, factor, tmp_path, monkeypatch):
    monkeypatch.setattr(windows, "BLOCK_SECONDS", 7)
    write_edf(tmp_path / "a.edf", [("Cz", (wave(rate) + 40) * factor)], rate, [(1, 2, "sz")], unit)
    found = EegSource().read(tmp_path).series[:, 0]
    np.testing.assert_allclose(found[16:-16], wave(128)[16:-16], atol=1.5)


def test_channels_match_by_name(tmp_path):
    first = [("EEG T3-Ref", wave(128)), ("Fp1", wave(128, hertz=2)), ("ECG", wave(128))]
    second = [
        ("FP1", wave(128, hertz=2)),
        ("O2", wave(128)),
        ("t7", wave(128)),
        ("T7", wave(128, hertz=1)),
    ]
    cohorts = [
        EegSource().read(write_edf(tmp_path / f"{i}.edf", own, 128, [(1, 2, "sz")]))
        for i, own in enumerate([first, second])
    ]
    schema = fit_schema(cohorts[0], np.arange(6))
    assert [feature.name for feature in schema.series] == ["T7", "FP1"]
    np.testing.assert_array_equal(*(Collator(c, schema)[[0, 5]].series for c in cohorts))


def test_the_last_seconds_get_a_window(tmp_path):
    cohort = EegSource().read(
        write_edf(tmp_path / "a.edf", [("Cz", wave(128, 9))], 128, [(8, 1, "sz")])
    )
    assert (cohort.start.tolist(), cohort.labels.tolist()) == ([0, 4, 5], [0, 0, 1])


@pytest.mark.parametrize(
    ("files", "settings", "patients"),
    [
        ({"chb01_01": "a", "chb21_01": "b", "chb02_01": "c"}, {}, 2),
        ({"x1": "ann", "x2": "ann", "x3": "bob"}, {}, 2),
        ({"p1/day1": None, "p1/day2": None, "p2/day1": None}, {}, 2),
        ({"1_ann": None, "2_ann": None, "3_ann": None}, {"id": "_(.*)"}, 1),
    ],
)
def test_recordings_are_grouped_by_patient(files, settings, patients, tmp_path):
    for name, code in files.items():
        write_edf(tmp_path / f"{name}.edf", [("Cz", wave(128))], 128, [(1, 2, "sz")], patient=code)
    assert len(set(EegSource(**settings).read(tmp_path).patients)) == patients


def test_patients_are_not_guessed_and_odd_marks_do_not_stop_a_prediction(tmp_path):
    for name in ("alice/night1", "alice/night2"):
        write_edf(tmp_path / f"{name}.edf", [("EEG 001", wave(128))], 128, [(1, 2, "sz")])
    with pytest.raises(InputError, match=r"Whose is alice/night1\? Give data.id"):
        EegSource().read(tmp_path)
    write_edf(tmp_path / "bob.edf", [("EEG 001", wave(128))], 128, [(1, None, "Seizure?")])
    assert len(EegSource().read(tmp_path, labelled=False)) == 18


def test_patients_who_all_have_seizures_are_split_whole(tmp_path):
    cohort = EegSource().read(write_recordings(tmp_path))
    parts = [set(cohort.patients[own]) for own in CohortDataModule(cohort).cases.values()][:3]
    assert sum(map(len, parts)) == len(set.union(*parts)) == 20
    assert set(cohort.marks.sum(1)) == {0, 2}


@pytest.mark.parametrize("suffix", [".edf", ".bdf"])
def test_hours_of_eeg_are_never_in_memory_nor_all_in_an_epoch(suffix, tmp_path):
    channels = [(name, wave(256, 4 * 3600)) for name in ("C3", "C4")]
    file = write_edf(tmp_path / f"long{suffix}", channels, 256)
    (tmp_path / "long_events.tsv").write_text("onset\tduration\ttrial_type\n4000\t40\tseizure\n")
    EegSource().read(write_edf(tmp_path / "imports.edf", [("Cz", wave(256))], 256, [(1, 2, "sz")]))
    tracemalloc.start()
    cohort = EegSource().read(file)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < file.stat().st_size / 2
    epoch = np.concatenate(list(Batches(cohort, np.arange(len(cohort)), 16, 0)))
    assert (len(cohort), cohort.labels[epoch].sum(), len(epoch)) == (3600, 10, 60)


@pytest.mark.parametrize(
    ("notes", "keep", "words"),
    [
        ([(1, 2, "sz")], 0.7, "cut off"),
        ([(1, 2, "sz")], 0.01, "no EDF file"),
        ([(1, None, "seizure")], 1, "no duration or end"),
        ([(1, 2, "crise")], 1, "data.positive. Found: ['crise']"),
    ],
)
def test_a_bad_recording_is_named(notes, keep, words, tmp_path):
    file = write_edf(tmp_path / "a.edf", [("Cz", wave(128))], 128, notes)
    file.write_bytes(file.read_bytes()[: int(keep * file.stat().st_size)])
    with pytest.raises(InputError) as error:
        EegSource().read(file)
    assert words in str(error.value)


def test_a_mark_beyond_the_recording_is_refused(tmp_path):
    write_edf(tmp_path / "a.edf", [("Cz", wave(128))], 128)
    (tmp_path / "a_events.tsv").write_text("onset\tduration\ttrial_type\n2996\t40\tseizure\n")
    with pytest.raises(InputError, match="lasts 24 s, but has a seizure from 2996"):
        EegSource().read(tmp_path)


def test_the_public_sets_load(real_data):
    crops = EegSource().read(real_data / "chb-mit")
    assert len(crops.layout.series) == 22
    assert crops.labels.tolist() == [0] * 11 + [1] * 11
    assert not crops.marks.reshape(22, 4, 128)[11, 0].any()
    bonn = EegSource(23.6, 173.61).read(real_data / "bonn-eeg")
    assert bonn.class_counts() == {"background": 400, "seizure": 100}
    assert {name[0] for name in bonn.ids[bonn.labels == 1]} == {"S"}


@pytest.mark.parametrize("ending", [".csv", "_annotations.tsv", "_Labels.txt", ".edf.seizures"])
def test_marks_under_another_name_are_read_or_refused(ending, tmp_path):
    write_edf(tmp_path / "p1.edf", [("Cz", wave(128))], 128, [(5, 4, "seizure")])
    write_edf(tmp_path / "p2.edf", [("Cz", wave(128))], 128)
    (tmp_path / f"p2{ending}").write_text("onset,duration,trial_type\n1,2,seizure\n")
    if ending.endswith("sv"):
        assert EegSource().read(tmp_path).marks.sum() == 6 * 128
    else:
        with pytest.raises(InputError, match=f"p2{ending} may hold marks"):
            EegSource().read(tmp_path)


@pytest.mark.parametrize("rate", [128, 250])
def test_a_bdf_file_gives_the_wave_and_marks_of_an_edf_file(rate, tmp_path, monkeypatch):
    monkeypatch.setattr(windows, "BLOCK_SECONDS", 7)
    channels = [("Status", wave(rate, hertz=1)), ("Cz", wave(rate) - 20_000)]
    write_edf(tmp_path / "a.edf", channels, rate, [(5, 4, "sz")], patient="ann")
    write_edf(tmp_path / "b.BDF", channels, rate, [(5, 4, "sz")], patient="bob")
    cohort = EegSource().read(tmp_path)
    assert set(cohort.patients) == {"ann", "bob"}
    assert cohort.labels.tolist() == [0, 1, 1, 0, 0, 0] * 2
    for own in cohort.series.reshape(2, -1):
        np.testing.assert_allclose(own[16:-16], wave(128)[16:-16], atol=1.5)


@pytest.mark.parametrize("suffix", [".edf", ".bdf"])
def test_gaps_are_refused_but_an_open_number_of_records_is_not(suffix, tmp_path):
    file = write_edf(tmp_path / f"a{suffix}", [("Cz", wave(128))], 128, [(1, 2, "sz")])
    content = file.read_bytes().replace(b"DF+C", b"DF+D")
    file.write_bytes(content[:236] + b"-1      " + content[244:])
    assert len(EegSource().read(file)) == 6
    file.write_bytes(content.replace(b"+23\x14\x14", b"+99\x14\x14"))
    with pytest.raises(InputError, match="has gaps"):
        EegSource().read(file)


@pytest.mark.parametrize(
    ("eeg", "others"),
    [
        (["Fp1", "C3:M2", "EEG Fpz-Cz", "C4A1", "FCC1h"], ["Event", "Pleth", "Sp O2", "Light"]),
        (["POL T1", "EEG O2-Ref"], ["POL DC01", "POL DC02", "POL DC03", "POL DC04", "POL $A1"]),
        (["EEG", "EEG(sec)"], ["Position", "Sound", "E1-M2 EOG"]),
        (["Cz", *(f"LAT{n}" for n in range(1, 9))], ["Nasal", *(f"EXG{n}" for n in range(8))]),
        (["left", "right"], ["Status", "DC", "Marker", "ECG"]),
    ],
)
def test_only_electrodes_are_eeg(eeg, others):
    assert eeg_among([*others, *eeg]) == eeg


def test_another_sensor_is_named_and_is_an_input_only_on_request(tmp_path):
    channels = [(name, wave(128)) for name in ("Cz", "Event", "Pleth")]
    file = write_edf(tmp_path / "a.edf", channels, 128, [(1, 2, "sz")], unit="")
    plain, asked = EegSource().read(file), EegSource(channels=("cz", "pleth")).read(file)
    assert [feature.name for feature in plain.layout.series] == ["CZ"]
    assert plain.notes[-1].endswith("EVENT, PLETH.")
    again = EegSource().read(file, labelled=False, like=asked.layout)
    np.testing.assert_allclose(again.series, np.c_[wave(128), wave(128)], atol=0.1)


@pytest.mark.parametrize(
    ("unit", "factor"),
    [
        *((unit, 1) for unit in (b"microV", b"microvol", b"[uV]", b"UV", b"uV\0\0", b"uVolts")),
        *(("µV".encode(encoding), 1) for encoding in ("latin-1", "utf-8", "cp437")),
        *(("μV".encode(encoding), 1) for encoding in ("utf-8", "shift-jis")),
        (b"milliV", 1e-3),
        (b"Volts", 1e-6),
    ],
)
def test_every_spelling_of_a_unit_gives_microvolts(unit, factor, tmp_path):
    file = write_edf(tmp_path / "a.edf", [("Cz", wave(128) * factor)], 128, unit="the unit")
    file.write_bytes(file.read_bytes().replace(b"the unit", unit.ljust(8)))
    found = EegSource().read(file, labelled=False).series[:, 0]
    np.testing.assert_allclose(found, wave(128), atol=1.5)


def test_an_input_in_an_unknown_unit_is_not_taken_for_flat(tmp_path):
    for name in ("p1.edf", "p2.edf"):
        channels = [("Cz", wave(128)), ("Pz", wave(128))]
        file = write_edf(tmp_path / name, channels, 128, [(1, 2, "sz")])
    file.write_bytes(file.read_bytes().replace(b"uV    ", b"counts", 1))
    with pytest.raises(InputError, match="p2 has CZ in 'counts'"):
        EegSource().read(tmp_path)


def test_two_recordings_of_one_name_are_refused(tmp_path):
    for name in ("p1.edf", "p1.bdf"):
        write_edf(tmp_path / name, [("Cz", wave(128))], 128, [(1, 2, "sz")])
    with pytest.raises(InputError, match="may be one recording"):
        EegSource().read(tmp_path)


@pytest.mark.parametrize("seed", range(5))
def test_files_in_equal_files_used_plus_files_counted(seed, tmp_path):
    rng, root = np.random.default_rng(seed), tmp_path / "data"
    write_edf(tmp_path / "apart/a.edf", [("Cz", wave(128))], 128, [(1, 2, "sz")])
    root.mkdir()
    (root / "p0").symlink_to(tmp_path / "apart")
    (root / "loop").symlink_to(root)
    files, recordings, tables = 1, 1, 0
    kinds = [".edf", ".BDF", ".rec", "", "short", "table", ".vhdr", ".edf.gz", ".txt", "hidden"]
    for number, kind in enumerate(rng.choice(kinds, 12), 1):
        stem, files = f"p{number}" + rng.choice(["", "/day1"]), files + 1
        if kind in kinds[:4]:
            write_edf(root / f"{stem}{kind}", [("Cz", wave(128))], 128)
            recordings += 1
        elif kind == "short":
            write_edf(root / f"{stem}.edf", [("Cz", wave(128, 1))], 128)
        elif kind == "table":
            write_edf(root / f"{stem}.edf", [("Cz", wave(128))], 128)
            (root / f"{stem}_events.tsv").write_text("onset\tduration\ttrial_type\n")
            files, recordings, tables = files + 1, recordings + 1, tables + 1
        else:
            (root / (f"._{number}.edf" if kind == "hidden" else f"{number}{kind}")).write_text("?")
        # Read after each file, so that a cohort from the cache must count the newest too.
        cohort = EegSource().read(root, labelled=bool(rng.integers(4)))
        assert len(set(cohort.recordings)) == recordings
        assert recordings + tables + sum(cohort.exclusions.values()) == files
