import csv
import io
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuwatch.errors import UsageError
from gpuwatch.store.table_numbers import numbers
from gpuwatch.store.table_rows import MAX_COLUMNS, MAX_LINES
from gpuwatch.store.table_text import MAX_TABLE_MB
from gpuwatch.store.tables import read_table

CLEAN = "size,cost (µs)\n1,10.5\n2,1200.25\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def read(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path)

    return read


FORMS = {
    **{
        encoding: CLEAN.encode(encoding)
        for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252")
    },
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": "size;cost (µs)\n1;10,5\n2;1.200,25\n",
    "declared delimiter": "sep=:\n" + CLEAN.replace(",", ":"),
    "quoted": '"size", "cost (µs)"\n"1", "10.5"\n"2", "1,200.25"\n',
    "aligned": "size   cost (µs)\n----   ----\n   1   10.5\n   2 1200.25\n",
    "titles": "Run 3 of 5\nResults, March\nBatch size,8\n,\n" + CLEAN,
    "footers": CLEAN + "\nTotal,1210.75\nMeasured by hand, twice\n(2 rows)\n",
    "blank rows and cells": "\nsize,cost (µs),,\n,,,\n1,10.5,,\n\n2,1200.25,,\n",
    "comments": "size,cost (µs)\n# first, a warm-up\n1,10.5\n#9,99\n2,1200.25\n",
    "units row": "size,cost\n,(µs)\n1,10.5\n2,1200.25\n",
    "joined files": "\ufeffsize,cost (µs)\n1,10.5\n\ufeffsize,cost (µs)\n2,1200.25\n",
    "terminal colours": CLEAN.replace("10.5", "\x1b[32m10.5\x1b[0m"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_table(read, form):
    table = read(FORMS[form])
    assert table.header == ("size", "cost (µs)")
    assert (numbers(table, 0), numbers(table, 1)) == ([1, 2], [10.5, 1200.25])


def test_rows_know_their_lines_past_titles_and_cells_of_several_lines(read):
    table = read('Title\n\nlayer,batch,ms\n"two\nlines",1,2\n\nhead,3,4\nTotal,4,6\n')
    assert [(row.line, row.cell(0)) for row in table.rows] == [(4, "two\nlines"), (7, "head")]
    assert table.notes == ["Left out line 8: not a measurement."]


def test_a_table_without_a_header_keeps_its_first_row(read):
    table = read("1 10.5\n2 20\n")
    assert (table.header, numbers(table, 1)) == (("column 1", "column 2"), [10.5, 20])


def test_a_dash_reads_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode("utf-16"))))
    assert numbers(read_table(Path("-")), 1) == [10.5, 1200.25]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234", "12.5"], [1234, 12.5]),
        (["1,234", "12,5"], [1.234, 12.5]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["980", "1,850"], [980, 1850]),
        (["2", "1,850"], [2, 1.85]),
        (["1\u202f234,5", "1'234.5", "12,34,567"], [1234.5, 1234.5, 1234567]),
        (["1,234E+03", "+.5", "n/a", ""], [1234, 0.5, None, None]),
    ],
)
def test_a_column_settles_its_own_separators(read, cells, values):
    assert numbers(read("a;b\n" + "".join(f"1;{cell}\n" for cell in cells)), 1) == values


def test_other_columns_settle_a_separator_too(read):
    assert numbers(read("a;b\n0,5;1.234\n"), 1) == [1234]
    assert numbers(read("a,b\n1,1.234\n"), 1) == [1.234]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('a,b\n1,"1,234"\n', r"line 2: '1,234' under 'b' could be 1\.234 or 1234\. Write it as"),
        ("a;b\n1;1.234\n", "line 2: '1.234' under 'b' could be"),
        ("a,b\n1,NaN\n2,5\n", "line 2: 'NaN' under 'b' is not a number"),
        ("a,b\n1,5\n2,1e999\n", "line 3: '1e999' under 'b' is not a number"),
        ("a,b\n1,5\n2,1e200\n", "line 3: '1e200' under 'b' is out of range"),
        ("a,b\n1,5\n2,−6\n", "line 3: '−6' under 'b' is negative"),
        ("a,b\n1,5\n2,6%\n", "line 3: '6%' under 'b' has an unknown unit"),
        ("a,b\n#DIV/0!,5\n2,6\n", "line 2: '#DIV/0!' under 'a' is not a number"),
        ("a,b\n1,5\neight,6\n", "line 3: 'eight' under 'a' is not a number"),
        ("a,b\n1,5\n2,6\n4;7\n", "line 4: '4;7' under 'a' is not a number"),
        ("a,b\n1,5\n\nc,d\n1,6\n", "line 4: 'c' under 'a' is not a number"),
        ("a,b\n1,5\n2,6,5\n", "line 3 has 3 cells, but the table has 2 columns"),
        ('a,b,c\n1,5,"x\n2,6,y\n', "line 2: a quote is never closed"),
        ('a,b,c\n1,5,x\n2,6,"y\n3,7,z\n', "line 3: a quote is never closed"),
        (" \n", "is empty"),
        ("a,b\n", "no rows of numbers"),
        (b"PK\x03\x04\x14\x00", "Save the table as CSV"),
        (b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR", "not a text file"),
    ],
)
def test_bad_input_is_refused_with_its_place(read, content, message):
    def read_both_columns():
        table = read(content)
        return numbers(table, 0), numbers(table, 1)

    with pytest.raises(UsageError, match=message):
        read_both_columns()


@pytest.mark.parametrize(
    ("piece", "times", "limit"),
    [
        ("1,2\n", MAX_TABLE_MB * 250_000 + 1, "20 MB"),
        ("1,2\n", MAX_LINES + 1, "100,000 lines"),
        ("1,", MAX_COLUMNS + 1, "1,000 columns"),
    ],
)
def test_a_table_past_a_limit_is_refused(read, piece, times, limit):
    with pytest.raises(UsageError, match=f"over the limit of {limit}"):
        read(piece * times)


def test_folders_and_missing_files_are_named(tmp_path):
    with pytest.raises(UsageError, match="is a folder"):
        read_table(tmp_path)
    with pytest.raises(UsageError, match=r"Cannot read .*absent\.csv"):
        read_table(tmp_path / "absent.csv")


def test_a_column_is_found_loosely_or_by_number_and_a_slip_gets_the_nearest_name(read):
    table = read("Batch Size,mean_ms\n1,2\n")
    assert [table.column(name) for name in ("batch_size", "Mean (ms)", "2")] == [0, 1, 1]
    with pytest.raises(UsageError, match=r"no column 'maen_ms'\. Did you mean 'mean_ms'"):
        table.column("maen_ms")


@settings(derandomize=True, max_examples=120, deadline=None, database=None)
@given(
    hundredths=st.lists(st.integers(0, 10**11), min_size=1, max_size=6),
    delimiter=st.sampled_from(",;\t|"),
    marks=st.sampled_from([("", "."), (",", "."), ("'", "."), ("", ","), (".", ","), (" ", ",")]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title=st.sampled_from(["", "Café, 2nd run; final\n\n"]),
)
def test_numbers_survive_any_locale(read, hundredths, delimiter, marks, encoding, title):
    values = [count / 100 for count in hundredths]
    local = str.maketrans(dict(zip(",.", marks, strict=True)))
    text = io.StringIO()
    rows = [(index, f"{value:,.2f}".translate(local)) for index, value in enumerate(values)]
    csv.writer(text, delimiter=delimiter).writerows([("n", "value"), *rows])
    assert numbers(read((title + text.getvalue()).encode(encoding)), 1) == values
