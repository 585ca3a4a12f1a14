import gzip

import numpy as np
import pandas as pd
import pytest

from datamodules.core.errors import InputError
from datamodules.io.files import read_table
from datamodules.io.storage import write_table
from datamodules.io.tables import Dialect

CLEAN = "id,dose,ward,died\n007,1.5,North,1\nNA,,South,0\nc,1200.25,North,0\n"
SAVED = {
    "clean": CLEAN,
    "byte order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "grouped by points": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "grouped by commas": CLEAN.replace("1200.25", '"1,200.25"'),
    "grouped by spaces": CLEAN.replace("1200", "1 200"),
    "title": "Doses, 2024\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\nNA", "\n\n   \n,,,\nNA") + ",,,\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "row numbers": "".join(f'"{i or ""}",{x}\n' for i, x in enumerate(CLEAN.splitlines())),
    "spaces and case": CLEAN.replace("id,dose", " ID , Dose ").replace("25,North", "25, north "),
    "a unit in the cells": CLEAN.replace("1.5", "1.5 mg").replace(".25", ".25 mg"),
    "a row of totals": CLEAN + "Total,1201.75,,1\n",
    "a full stop": CLEAN.replace("25,North", "25,North."),
    "wide letters": CLEAN.replace("25,North", "25,\uff2eorth"),
    "yes and no": CLEAN.replace(",1\n", ",Yes\n").replace(",0\n", ",no\n"),
    **{f"missing as {word}": CLEAN.replace(",,", f",{word},") for word in ("NA", "n/a", "?")},
}


def assert_clean(table):
    assert list(table.ids("id")) == ["007", "NA", "c"]
    np.testing.assert_array_equal(table.numbers("dose"), [1.5, np.nan, 1200.25])
    assert list(table.categories("ward")) == ["North", "South", "North"]
    assert table.numbers("died").tolist() == [1, 0, 0]


def read(tmp_path, text, encoding="utf-8", **dialect):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    return read_table(tmp_path / "t.csv", Dialect(**dialect))


@pytest.mark.parametrize("how", SAVED)
def test_a_saved_file_reads_as_the_clean_one(tmp_path, how):
    assert_clean(read(tmp_path, SAVED[how]))


def test_other_containers(tmp_path):
    frame = pd.DataFrame(
        {
            "id": ["007", "NA", "c"],
            "dose": [1.5, None, 1200.25],
            "ward": ["North", "South", "North"],
            "died": [True, False, False],
        }
    )
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_excel(tmp_path / "t.xlsx", startrow=2, startcol=1, index=False)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    for source in (frame, frame.set_index("id"), *tmp_path.iterdir()):
        assert_clean(read_table(source))


def test_a_stray_word_is_named_and_can_be_read_as_missing(tmp_path):
    text = CLEAN.replace(",,", ",pending,")
    assert read(tmp_path, text).is_numeric("dose")
    with pytest.raises(InputError, match=r"row 3, column 'dose': 'pending'.*data\.missing"):
        read(tmp_path, text).numbers("dose")
    assert_clean(read(tmp_path, text, missing=("Pending",)))


def test_an_ambiguous_mark_needs_a_setting(tmp_path):
    text = "id;count\na;1,234\nb;5\n"
    with pytest.raises(InputError, match=r"row 2.*data\.decimal"):
        read(tmp_path, text).numbers("count")
    assert read(tmp_path, text, decimal=",").numbers("count")[0] == 1.234
    assert read(tmp_path, text, decimal=".").numbers("count")[0] == 1234


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_needs_a_setting(tmp_path, encoding):
    text = "id,ward\na,Süd\n"
    with pytest.raises(InputError, match=r"data\.encoding"):
        read(tmp_path, text, encoding)
    assert list(read_table(tmp_path / "t.csv", Dialect(encoding)).categories("ward")) == ["Süd"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("id,dose\n", "no rows"),
        ("id,dose,Dose\na,1,2\n", "two columns named 'dose'"),
        ("id,dose\na,1\nb,2,5\nc,3\n", "row 3: column 3"),
        ("id,dose\na,1 mg\nb,2 mg\nc,3 g\n", "'3 g' is not a number"),
        ("id,dose\na,inf\n", "'inf' is not a number"),
        ("id,doze\na,1\n", "no column 'dose'. Did you mean 'doze'"),
    ],
)
def test_a_broken_file_is_explained(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text).numbers("dose")


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S.000+00:00", "%Y/%m/%d %H:%M", "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M %p", "%-d.%-m.%y %H:%M", "%d %b %Y %H:%M", "%B %d, %Y %H:%M",
    ],
)  # fmt: skip
def test_dates_in_any_spelling(spelling):
    times = pd.to_datetime(["2024-02-03 04:05", "2024-11-25 18:30"])
    table = read_table(pd.DataFrame({"at": times.strftime(spelling)}))
    assert table.is_date("at")
    assert table.times("at").tolist() == [time.timestamp() for time in times]


def test_an_ambiguous_or_impossible_date_is_named():
    frame = pd.DataFrame({"at": ["01/02/2024", "03/04/2024"]})
    with pytest.raises(InputError, match=r"row 1.*data\.date_order"):
        read_table(frame).times("at")
    first = read_table(frame, Dialect(date_order="mdy")).times("at")[0]
    assert first == pd.Timestamp("2024-01-02").timestamp()
    for wrong in ("13/25/2024", "2024-02-30", "soon"):
        with pytest.raises(InputError, match="is no date"):
            read_table(pd.DataFrame({"at": ["2024-01-01", wrong]})).times("at")


def test_a_file_without_a_header_needs_names(tmp_path):
    with pytest.raises(InputError, match=r"2 columns with data\.names"):
        read(tmp_path, "63,1\n67,?\n")
    assert read(tmp_path, "63,1\n67,?\n", names=("age", "sex")).numbers("age").tolist() == [63, 67]


def test_a_table_on_two_sheets_is_not_half_read(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        for sheet in "ab":
            pd.DataFrame({"id": [sheet], "dose": [1]}).to_excel(book, sheet_name=sheet, index=False)
    with pytest.raises(InputError, match=r"data\.sheet"):
        read_table(tmp_path / "t.xlsx")
    assert list(read_table(tmp_path / "t.xlsx", Dialect(sheet="b")).ids("id")) == ["b"]


def test_written_text_is_no_formula(tmp_path):
    write_table(tmp_path / "t.csv", pd.DataFrame({"id": ["=1+1", "-5", "a"], "x": [-1, 2, 3]}))
    assert (tmp_path / "t.csv").read_text().split() == ["id,x", "'=1+1,-1", "-5,2", "a,3"]
