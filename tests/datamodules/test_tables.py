import gzip

import numpy as np
import pandas as pd
import pyreadstat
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
        ("id,dose\na,1e39\n", "'1e39' is too large"),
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


@pytest.mark.parametrize("mark", "\t,")
@pytest.mark.parametrize("closing", [None, 11, 45])
def test_a_stray_quote_swallows_no_rows(tmp_path, mark, closing):
    notes = {10: '"tired', closing: 'height 5 ft 6"'}
    rows = [mark.join([str(i), notes.get(i, "well"), str(i % 2)]) for i in range(60)]
    table = read(tmp_path, "\n".join([mark.join(["id", "note", "died"]), *rows]))
    assert table.numbers("died").tolist() == [0, 1] * 30


def test_a_quoted_cell_may_span_lines(tmp_path):
    table = read(tmp_path, 'id,note,died\na,"pale, cold\nand, later, blue",1\nb,well,0\n')
    assert table.numbers("died").tolist() == [1, 0]


@pytest.mark.parametrize("mark", [" ", "\t", ","])
def test_rs_header_is_one_name_short(tmp_path, mark):
    text = '"id"|"dose"|"ward"|"died"\n"1"|"007"|1.5|"North"|1\n"2"|"NA"|NA|"South"|0\n'
    assert_clean(read(tmp_path, (text + '"3"|"c"|1200.25|"North"|0\n').replace("|", mark)))


def test_spaces_and_arff(tmp_path):
    rows = CLEAN.replace(",,", ",?,")
    assert_clean(read(tmp_path, "  " + rows.replace(",", "   ")))
    head = "% made up\n@RELATION t\n@attribute id string\n@attribute 'dose' real\n"
    head += "@attribute ward {North,South}\n@attribute died{0,1}\n\n@data\n% rows\n"
    assert_clean(read(tmp_path, head + rows.partition("\n")[2].replace("South", "'South'")))


@pytest.mark.parametrize("kind", ["sav", "dta", "xpt"])
def test_the_files_of_statistics_programs(tmp_path, kind):
    frame = pd.DataFrame(
        {"id": ["007", "NA", "c"], "dose": [1.5, None, 1200.25], "died": [1, 0, 0]}
    ).assign(ward=[1, 2, 1], pain=[0, 4, 10])
    labels = {"ward": {1: "North", 2: "South"}, "pain": {0: "none", 10: "worst"}}
    file = tmp_path / f"t.{kind}"
    if kind == "xpt":
        pyreadstat.write_xport(frame.assign(ward=frame["ward"].map(labels["ward"])), file)
    else:
        getattr(pyreadstat, f"write_{kind}")(frame, file, variable_value_labels=labels)
    assert_clean(table := read_table(file))
    assert table.numbers("pain").tolist() == [0, 4, 10]


@pytest.mark.parametrize("kind", ["sav", "dta", "sas7bdat", "xpt", "xls", "xlsx", "ods"])
def test_a_damaged_binary_file_is_named(tmp_path, kind):
    (tmp_path / f"t.{kind}").write_bytes(b"no table")
    with pytest.raises(InputError, match=f"t.{kind} cannot be read as a table"):
        read_table(tmp_path / f"t.{kind}")


@pytest.mark.parametrize(
    "header",
    [
        ",,Visit 1,,Visit 2,\nid,died,SBP,HR,SBP,HR\n",
        "id,died,Visit 1,,Visit 2,\n,,SBP,HR,SBP,HR\n",
        "id,died,Visit 1,Visit 1,Visit 2,Visit 2\n,,SBP,HR,SBP,HR\n",
    ],
)
def test_a_header_in_two_rows_is_joined(tmp_path, header):
    table = read(tmp_path, header + "1,0,128,84,119,132\n" * 5)
    assert list(table.written.values())[1:4] == ["died", "Visit 1 SBP", "Visit 1 HR"]
    assert table.numbers("visit 2 sbp").tolist() == [119] * 5


def test_names_for_rows_of_words_leave_a_real_header_alone(tmp_path):
    rows, names = "40-49,right,2\n50-59,left,3\n", ("age", "side", "grade")
    for text in (rows, "Age,Side,Grade\n" + rows):
        assert read(tmp_path, text, names=names).numbers("grade").tolist() == [2, 3]


def test_a_formula_without_a_result_is_not_empty(tmp_path):
    pd.DataFrame({"kg": [70, 80], "lb": ["=A2*2.2", "=A3*2.2"]}).to_excel(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="cell C2: its formula has no stored result"):
        read_table(tmp_path / "t.xlsx")


def test_a_missing_code_for_one_column_in_any_spelling(tmp_path):
    frame = pd.DataFrame({"BMI": [0.0, 25.5], "births": [0, 2], "na": [-99.0, 140]})
    frame.to_csv(tmp_path / "t.csv", index=False)
    for source in (frame, tmp_path / "t.csv"):
        table = read_table(source, Dialect(missing=("bmi=0", "-99")))
        found = [table.numbers(name) for name in frame]
        np.testing.assert_array_equal(found, [[np.nan, 25.5], [0, 2], [np.nan, 140]])
