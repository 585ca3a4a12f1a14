import numpy as np
import pandas as pd
import pytest

from datamodules.core.errors import InputError
from datamodules.icu.mapping import Mapping
from datamodules.icu.source import IcuSource
from tests.helpers import column
from tests.icu_files import add_rows, at, write_meds, write_mimic

BNP = "{name: NT-proBNP, unit: pg/mL, range: [0, 70000], organ: cardiovascular}"


@pytest.fixture
def mapping(tmp_path):
    def write(*entries, top=""):
        (tmp_path / "m.yaml").write_text(top + "\n  ".join(["variables:", *entries]))
        return str(tmp_path / "m.yaml")

    return write


def test_a_variable_has_its_own_unit_range_and_organ(mapping):
    source = IcuSource(
        mapping=mapping(f"bnp: {BNP}", "drain: {unit: mL, range: [0, 5000], summed: true}")
    )
    rows = [(1, "bnp", 0.3, "ng/mL"), (2, "bnp", 99, "ng/mL"), (3, "bnp", 80, "ng/L")]
    rows += [(0.2, "drain", 20, "mL"), (0.7, "drain", 0.03, "L")]
    rows = pd.DataFrame(rows, columns=["time", "variable", "value", "unit"]).assign(stay="a")
    cohort = source.read(rows, pd.DataFrame({"stay": ["a"], "died": [0]}))
    feature = cohort.layout.series[1]
    assert (feature.label, feature.unit, feature.organ) == ("NT-proBNP", "pg/mL", "cardiovascular")
    np.testing.assert_allclose(column(cohort, "nt-probnp"), [300, np.nan, 80])
    assert column(cohort, "drain")[0] == 50
    assert cohort.exclusions["implausible values of nt-probnp"] == 1
    with pytest.raises(InputError, match="outside its range"):
        source.read(pd.concat([rows.iloc[[1]]] * 5), labelled=False)


def test_items_of_each_mimic_table_can_be_added(mapping, tmp_path):
    folder = write_mimic(tmp_path / "data")
    add_rows(folder, "hosp/labevents", {"itemid": 50963, "valuenum": 900})
    add_rows(
        folder,
        "icu/chartevents",
        {"itemid": 228096, "value": "-2 Light Sedation ", "valuenum": ""},
        {"itemid": 226531, "valuenum": 176.37},
    )
    add_rows(folder, "icu/outputevents", *[{"itemid": 226588, "value": 30}] * 2)
    add_rows(
        folder,
        "icu/inputevents",
        {"itemid": 221744, "endtime": at(2.5), "rate": 0.05, "rateuom": "mg/hour"},
        {"itemid": 225798, "rate": "", "rateuom": ""},
    )
    file = mapping(
        f"50963: {BNP}",
        "228096: {name: rass, range: [-5, 4], values: {-2: -2 Light sedation}}",
        "226531: {name: weight, unit: lb}",
        "226588: {name: drain, unit: mL, range: [0, 5000], summed: true}",
        "221744: {name: fentanyl, unit: µg/h, range: [0, 1000], organ: cns}",
        "225798: {name: vancomycin, range: [0, 1], value: 1}",
    )
    cohort = IcuSource(mapping=file).read(folder)
    first = {"rass": -2, "weight": 80, "fentanyl": 50, "vancomycin": 1}
    assert {name: column(cohort, name)[0] for name in first} == pytest.approx(first, rel=1e-4)
    assert (column(cohort, "nt-probnp")[4], column(cohort, "drain")[1]) == (900, 60)
    assert column(cohort, "fentanyl")[1:3].tolist() == [50, 0]
    with pytest.raises(InputError, match=r"50936.*Check the ids"):
        IcuSource(mapping=mapping(f"50936: {BNP}")).read(folder)
    with pytest.raises(InputError, match="in MIMIC it is 'heart_rate'"):
        IcuSource(mapping=mapping("220045: map")).read(folder)


def test_a_mapping_extends_a_shipped_one(mapping, tmp_path):
    folder = write_meds(tmp_path / "data", more=[(0.5, "LAB//50963//ng/mL", 0.9, None)])
    cohort = IcuSource(mapping=mapping(f"50963: {BNP}", top="extends: mimic4\n")).read(folder)
    assert np.nanmax(column(cohort, "nt-probnp")) == pytest.approx(900)
    assert not np.isnan(column(cohort, "heart_rate")).all()


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("{name: kreatinine, unit: mg/dL}", "Did you mean 'creatinine'.*range"),
        ("{name: creatinine, range: [0, 9]}", "in the catalogue already"),
        ("{name: x, organ: renal}", "needs its plausible range"),
        ("{name: x, range: [9, 0]}", "needs its plausible range"),
        ("{name: x, range: [0, 9], organ: kidney}", "'kidney' is unknown"),
    ],
)
def test_a_mistaken_definition_is_named(mapping, entry, words):
    with pytest.raises(InputError, match=words):
        Mapping.load(mapping(f"1: {entry}"))
