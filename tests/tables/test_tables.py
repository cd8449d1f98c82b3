import gzip
import lzma
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hedgerow.errors import InputError
from hedgerow.tables import open_table
from hedgerow.tables.numbers import Marks, parse_number

CLEAN = [[1200.5, 0.25, 1], [-1.5, np.nan, 0]]
FORMS = {
    "clean": "a,b,label\n1200.5,0.25,1\n-1.5,,0\n",
    "bom, crlf, no last newline": "\ufeffa,b,label\r\n1200.5,0.25,1\r\n-1.5,,0",
    "cr": "a,b,label\r1200.5,0.25,1\r-1.5,,0\r",
    "tabs": "a\tb\tlabel\n1200.5\t0.25\t1\n-1.5\t\t0\n",
    "decimal commas": "a;b;label\n1200,5;0,25;1\n-1,5;;0\n",
    "quoted decimal commas": 'a,b,label\n"1200,5","0,25",1\n"-1,5",,0\n',
    "thousands": 'a,b,label\n"1,200.5",0.25,1\n-1.5,NA,0\n',
    "thousands points": "a;b;label\n1.200,5;0,25;1\n−1,5;#N/A;0\n",
    "title": "Forecasts, spring\n\na,b,label\n1200.5,0.25,1\n-1.5,,0\n",
    "padded title": "Forecasts,,\n,,\na,b,label\n1200.5,0.25,1\n-1.5,,0\n,,\n",
    "blank rows": "\na,b,label\n\n1200.5,0.25,1\n   \n,,\n-1.5,,0\n\n\n",
    "spaces": "a , b, Label \n1200.5, 0.25, TRUE\n -1.5, , false\n",
    "trailing separators": "a,b,label\n1200.5,0.25,1,\n-1.5,,0,\n",
    "sep line": "sep=;\na;b;label\n1200.5;0.25;1\n-1.5;;0\n",
    "totals": "a,b,label\n1200.5,0.25,1\n-1.5,,0\nTotal,0.25,1\n",
    "row names of R": '"a","b","label"\n"1",1200.5,0.25,1\n"2",-1.5,NA,0\n',
}


def table_of(tmp_path, text, name="t.csv", **options):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return open_table(tmp_path / name, **options)


def numbers_of(table):
    return table.read().numbers([table.find(name) for name in ("a", "b", "label")])


@pytest.mark.parametrize("expect", ["label", None])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_numbers(tmp_path, form, expect):
    np.testing.assert_array_equal(numbers_of(table_of(tmp_path, FORMS[form], expect=expect)), CLEAN)


def test_compressed_text_and_parquet(tmp_path):
    packed = table_of(tmp_path, gzip.compress(FORMS["clean"].encode()), "t.CSV.GZ")
    np.testing.assert_array_equal(numbers_of(packed), CLEAN)
    packed = table_of(tmp_path, lzma.compress(FORMS["clean"].encode()), "t.csv.xz")
    np.testing.assert_array_equal(numbers_of(packed), CLEAN)
    pq.write_table(pa.table({"a": [1200.5, -1.5], "b": [0.25, None], "label": [True, False]}), tmp_path / "p")
    np.testing.assert_array_equal(numbers_of(open_table(tmp_path / "p")), CLEAN)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("a,é\n1,2\n".encode("latin-1"), "UTF-8"),
        ("a,b\n1,2\n".encode("utf-16"), "UTF-16"),
        (b"PK\x03\x04", "workbook"),
        ("a,b,label\n1,5,2,5,1\n1,5,2,5,0\n", "decimal comma"),
        ("a,b,label\n1,2,1\n1,x,0\n", "line 3: column 'b': 'x' is not a number"),
        ('a,b,label\n1.5,"1,234",1\n', "thousands mark"),
        ("a,b,label\n1,2,1\n1,2\n1,2,1\n", "line 3: the row has 2 cells, not 3"),
        ('label,a,b\n1,2,3\n1,2,3\n1,2,"3\n1,2,3\n', "line 4: a cell runs on"),
        ("a,b,label,Label\n1,2,1,1\n", "2 columns named"),
    ],
)
def test_what_cannot_be_read_names_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        numbers_of(table_of(tmp_path, content, expect="label"))


def test_lines_are_right_across_chunks_blanks_and_quoted_breaks(tmp_path):
    lines, bad = ["Title", "line,note"], []
    for row in range(150_000):
        if row % 20_011 == 5:
            lines += [f'{len(lines) + 1},"two', 'lines"', "", "1,2,3"]
            bad.append(len(lines))
        lines.append(f"{len(lines) + 1},some text")
    lines.append("last")
    chunks = list(table_of(tmp_path, "\n".join(lines)).chunks(lenient=True))
    assert len(chunks) > 2
    assert all((chunk.numbers([0])[:, 0] == chunk.lines).all() for chunk in chunks)
    assert [line for chunk in chunks for line in chunk.faults] == [*bad, len(lines)]


def test_dates_and_indices_are_told_from_numbers(tmp_path):
    rows = "".join(f"{t},{t + 5},{t + 1}/01/2024,202401{t + 1:02},2024,x{t},{t * t},,{t}\n" for t in range(25))
    kinds = table_of(tmp_path, ",t,when,stamp,year,note,model,spare,Unnamed: 0\n" + rows).kinds
    assert kinds == ["index", "counter", "date", "date", "date", "text", "number", "empty", "index"]


def test_one_cell_can_settle_the_marks_of_the_others(tmp_path):
    for text in ('a,b\n"1,150","1,200.5"\n', "a;b\n1.150;1.200,5\n"):
        assert table_of(tmp_path, text).read().numbers([0, 1]).tolist() == [[1150, 1200.5]]


def test_a_header_is_optional(tmp_path):
    assert table_of(tmp_path, "1,2\n3,4\n", header=None).read().numbers([0, 1]).tolist() == [[1, 2], [3, 4]]
    assert table_of(tmp_path, ",x\nr,4\n", header=None).names == ["", "x"]
    assert table_of(tmp_path, "page\n7\n8\n").read().texts(0) == ["7", "8"]
    assert len(table_of(tmp_path, "a,b").read()) == 0


@given(st.floats(-1e12, 1e12), st.sampled_from([",.", ".,", " ,", "'."]))
def test_grouped_digits_keep_their_value(value, marks):
    written = f"{value:,.4f}".translate(str.maketrans(",.", marks))
    assert parse_number(written, Marks(marks[1])) == float(f"{value:.4f}")


def test_reading_does_not_import_pandas(tmp_path):
    table_of(tmp_path, FORMS["blank rows"])
    code = (
        "import sys, pathlib; from hedgerow.tables import open_table;"
        "table = open_table(pathlib.Path(sys.argv[1])); rows = table.read();"
        "table.kinds, rows.numbers([0, 1]), rows.codes(1); sys.exit('pandas' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "t.csv"]).returncode == 0


@pytest.mark.parametrize(("name", "pack"), [("t.csv", bytes), ("t.csv.xz", lambda text: lzma.compress(text, preset=0))])
@pytest.mark.slow
def test_a_program_that_stops_in_the_middle_of_a_file_exits_with_its_own_status(tmp_path, name, pack):
    """Arrow is still reading ahead when the interpreter ends."""
    rows = np.random.default_rng(0).integers(10**15, size=(150_000, 2)).tolist()
    (tmp_path / name).write_bytes(pack(("a,b\n1\n" + "".join(f"{a},{b}\n" for a, b in rows)).encode()))
    code = (
        "import sys, pathlib; from hedgerow.tables import open_table;"
        "chunks = open_table(pathlib.Path(sys.argv[1])).chunks(lenient=True); next(chunks);"
        "from hedgerow.tables import shutdown; shutdown._wait_for_arrow();"
        "sys.exit(3 if any(held() for held in shutdown._shared) else 7)"
    )
    for program in (code, code.partition("from hedgerow.tables import shutdown")[0] + "sys.exit(7)"):
        assert subprocess.run([sys.executable, "-c", program, tmp_path / name], timeout=60).returncode == 7


def test_a_repeated_header_is_passed_over(tmp_path):
    table = table_of(tmp_path, "a,b (%),label\n1,2,3\n\ufeffa,b (%),label\n4,5,6\n")
    assert table.read().numbers([0, 1, 2]).tolist() == [[1, 2, 3], [4, 5, 6]]
    assert table.notes == ["passed over line 3, and any other that repeats the header"]
    assert len(table_of(tmp_path, "a,b,label\na,b,a\n").read()) == 1


def test_cells_that_differ_only_in_their_spaces_get_one_note(tmp_path):
    table = table_of(tmp_path, "shop,padded\nacme, x\nacme , y\n")
    assert [table.read().texts(place) for place in (0, 1, 0)] == [["acme"] * 2, ["x", "y"], ["acme"] * 2]
    assert table.notes == ["column 'shop': 'acme' and 'acme ' differ only in their spaces, and are read as the same"]
