"""New data in another unit or coding is converted, or stops the command."""

from pathlib import Path

import numpy as np
import pytest

from datamodules.core.errors import InputError
from datamodules.core.fitting import fit_schema
from datamodules.table.simulator import simulate
from datamodules.table.source import TableSource
from wardlight.inference.coverage import remarks
from wardlight.inference.misread import refuse_misread

SOURCE = TableSource("died")


def patients(rows, seed):
    rng = np.random.default_rng(seed)
    return simulate(rows, seed).assign(
        diabetes=rng.integers(2, size=rows),
        grade=rng.integers(4, size=rows),
        weight=rng.normal(78, 14, rows).round(1),
        celsius=rng.normal(37, 0.7, rows).round(1),
        crp=rng.lognormal(2, 1.5, rows).round(2),
    )


class Trained:
    def __init__(self, table):
        cohort = SOURCE.read(table)
        self.file, self.schema = cohort.layout, fit_schema(cohort, np.arange(len(table) * 2 // 3))

    def read(self, table, trust=()):
        cohort = SOURCE.read(table, labelled=False, like=self.file)
        refuse_misread(cohort, self.schema, trust, self.file)
        return cohort


@pytest.fixture(scope="module")
def model():
    return Trained(patients(600, 0))


def in_unit(values, unit):
    return values.astype(str) + f" {unit}"


@pytest.mark.parametrize("rows", [1, 600])
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("diabetes", lambda v: 2 - v.ne(v.iloc[0])),
        ("creatinine", lambda v: v * 88.4),
        ("creatinine", lambda v: in_unit(v * 88.4, "µmol/L")),
        ("weight", lambda v: in_unit(v * 2.2, "lb")),
        ("celsius", lambda v: v * 1.8 + 32),
        ("sodium", lambda v: v.mask(v.index % 10 == 0, -99)),
        ("ward", lambda v: v.str[0]),
    ],
)
def test_another_unit_or_coding_stops(model, rows, name, change):
    new = patients(rows, 1)
    new[name] = change(new[name])
    with pytest.raises(InputError, match=rf"^'{name}' .*data\.trust=\[{name}\]"):
        model.read(new)
    assert len(model.read(new, [name])) == rows


@pytest.mark.parametrize(("name", "times", "plus"), [("weight", 2.2, 0), ("grade", 1, 1)])
def test_many_patients_show_what_one_cannot(model, name, times, plus):
    new = patients(60, 1)
    with pytest.raises(InputError, match=f"^'{name}' "):
        model.read(new.assign(**{name: new[name] * times + plus}))


def test_written_units_are_converted_where_that_needs_no_chemistry():
    table = patients(100, 0)
    units = {"weight": "kg", "creatinine": "mg/dL", "celsius": "°C"}
    model = Trained(table.assign(**{n: in_unit(table[n], unit) for n, unit in units.items()}))
    other = table.assign(
        weight=in_unit(table["weight"] / 0.45359237, "lbs"),
        creatinine=in_unit(table["creatinine"] * 10, "mg/L"),
        celsius=in_unit(table["celsius"] * 1.8 + 32, "°F"),
    )
    for rows in (1, 100):
        found, expected = model.read(other[:rows]), model.read(table[:rows])
        np.testing.assert_allclose(found.static, expected.static, rtol=1e-6)
    with pytest.raises(InputError, match="is in µmol/L, and the model takes mg/dL"):
        model.read(table.assign(creatinine="2 µmol/L"))


def test_like_data_and_a_very_ill_patient_pass(model):
    new = patients(600, 2)
    assert len(model.read(new.assign(weight=in_unit(new["weight"], "kg")))) == 600
    assert len(model.read(new[:1].assign(creatinine=9.5, sodium=108, celsius=42, weight=190))) == 1


def test_the_training_rows_call_for_no_remark(model):
    table = patients(600, 0)
    for rows in (table, table.nlargest(1, "crp"), table.nlargest(30, "creatinine")):
        assert not list(remarks(model.read(rows), model.schema, model.file))
    slip = table.assign(crp=table["crp"].mask(table.index == 0, 1e5))
    assert "1 of " in next(remarks(model.read(slip), model.schema, model.file))


def test_a_frame_of_new_patients_keeps_its_index():
    import wardlight

    model = wardlight.load(Path(__file__).parents[1] / "stored/v1/logistic")
    new = simulate(6, 3).drop(columns=["patient_id", "died"]).set_axis([9, 4, 4, 0, 7, 1])
    alone = [model.predict(row)["p_1"].item() for _, row in new.iterrows()]
    new.iloc[1], alone[1] = None, np.nan
    new["risk"] = model.predict(new)["p_1"]
    np.testing.assert_allclose(new["risk"], alone, rtol=1e-5)
    for command in (model.predict, model.explain):
        with pytest.raises(InputError, match=r"data\.trust=\[creatinine\]"):
            command(new.assign(creatinine=new["creatinine"] * 88.4))


def test_a_test_file_and_external_data_are_checked_too(tmp_path):
    import wardlight

    simulate(200).to_csv(tmp_path / "a.csv", index=False)
    other = simulate(200, 1)
    other.assign(creatinine=other["creatinine"] * 88.4).to_csv(tmp_path / "b.csv", index=False)
    stored = Path(__file__).parents[1] / "stored/v1/logistic"
    for given in (
        [f"data.path={tmp_path}/a.csv", f"data.test_path={tmp_path}/b.csv"],
        [f"data.path={tmp_path}/b.csv", f"pretrained={stored}", "trainer.max_epochs=0"],
    ):
        with pytest.raises(InputError, match=r"data\.trust=\[creatinine\]"):
            wardlight.train("experiment=table", "data.target=died", *given, run_dir=tmp_path / "r")
