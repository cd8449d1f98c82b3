import bz2
import gzip
import lzma
import struct
import tracemalloc
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.errors import InputError
from hedgerow.paging.pages import page_ids
from hedgerow.paging.traces import Reading, read_trace, text

PAGES = [5, 6, 7, 5, 2**40]


@pytest.fixture(scope="module")
def blocks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traces")

    def blocks(name, content, column=None, **options):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_trace(folder / name, Reading(**{"columns": [] if column is None else [column]} | options)))

    return blocks


@pytest.fixture(scope="module")
def read(blocks):
    def read(name, content, field="ids", **options):
        return np.concatenate([getattr(block, field) for block in blocks(name, content, **options)]).tolist()

    return read


def each(pattern, pages=PAGES):
    return "".join(pattern.format(page, time=time + 100) for time, page in enumerate(pages))


ORACLE = b"".join(struct.pack("<IQIq", time, page, 512, -1) for time, page in enumerate(PAGES))
VSCSI_1 = b"".join(struct.pack("<IIIHHQQ", time, 512, 1, 40, 256, page, time) for time, page in enumerate(PAGES))
VSCSI_2 = b"".join(struct.pack("<HHIIIQQQ", 40, 512, time, 512, 1, page, time, 9) for time, page in enumerate(PAGES))
FILES = {
    "one.vscsi": VSCSI_1,
    "two.vscsitrace": VSCSI_2,
    "plain.txt": each("{}\n").encode(),
    "table.csv": ("time,page\n" + each("{time},{}\n")).encode(),
    "runs.lis": f"5 3 0 0\n\n5 1 0 1\n9 0 0 2\n{2**40} 1 0 3\n".encode(),
    "trace.oracleGeneral.bin": ORACLE,
}
PACKERS = {
    "": bytes,
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda data: pa.compress(data, "zstd", True),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("suffix", PACKERS)
def test_each_format_packed_or_not(read, name, suffix):
    assert read(name + suffix, PACKERS[suffix](FILES[name])) == PAGES


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("t", "\ufeff" + each("{}\r\n"), {}),
        ("t", each("{}\r"), {}),
        ("t", each("  {} \n\n").rstrip(), {}),
        ("t", "My trace\n\npage\n" + each("{}\n"), {}),
        ("t", each("{time} {} 512\n"), {"column": "2"}),
        ("t", "time Block\n" + each("{time} {}\n"), {"column": "block"}),
        ("t", "time block\n" + each("{time} {}\n"), {"column": "2"}),
        ("t.log", each("{time},host,Read,{}\n"), {"column": "4"}),
        ("t.csv", each("{}\n"), {}),
        ("t.csv", "offset\n" + each("{}\n"), {}),
        ("t.csv", "Trace\n\nTime; Offset \n" + each('{time};"{}"\r\n;\r\n'), {"column": "offset"}),
        ("t.csv", "time,page\ns,number\n" + each("{time},{}\n"), {}),
        ("t.tsv", "a\tb\n" + each("{time}\t{}\n"), {"column": "2"}),
        ("t.txt", ORACLE, {"format": "oracle-general"}),
    ],
)
def test_files_as_users_save_them(read, name, content, options):
    assert read(name, content, **options) == PAGES


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("t", "", {}, "no accesses"),
        ("t", " \n\n", {}, "no accesses"),
        ("t", each("{time} {} 512\n"), {}, "several columns"),
        ("t", each("{time},{}\n"), {}, "several columns"),
        ("t", "1 2\n3\n", {"column": "2"}, "line 2: there is no column 2"),
        ("t", "a b\n1 2\n", {"column": "c"}, "no column 'c'"),
        ("t", ORACLE, {}, "not text.*oracle-general.*vscsi.*int32-be"),
        ("t", each("{}\n").encode("utf-16"), {}, "UTF-16"),
        ("t", b"caf\xe9\n", {}, "not UTF-8"),
        ("t", gzip.compress(b"1\n"), {}, "gzip"),
        ("t.gz", gzip.compress(each("{}\n").encode())[:-9], {}, "cannot read"),
        ("t.csv", "a,b\n1,2\n", {}, "pass --column .* 'a', 'b'"),
        ("t.csv", "a,b\n1,2\n", {"column": "3"}, "no column '3'"),
        ("t.csv", "a,page\n1,2\n3,\n", {}, "line 3: .*empty"),
        ("t.csv", "a,page\n1,2\n3,1.23457E+17\n", {}, "line 3: .*rounded"),
        ("t.lis", "1 2 0 0\n\n3 x 0 1\n", {}, "line 3: expected"),
        ("t.lis", "1 999999999999 0 0\n", {}, "line 1: a run has more"),
        ("t.lis", "1 2 0 0\n", {"column": "1"}, "no columns"),
        ("t.bin", struct.pack(">3i", 200, 7, 200), {}, "not text.*int32-be"),
        ("t.csv", VSCSI_1, {}, "not text.*vscsi"),
        ("t.vscsi", ORACLE, {}, "not vscsi"),
        ("t", each("{}\n"), {"sized": True}, "gives no sizes"),
        ("t.csv", "page,weight\n1,2\n", {"sized": True}, "which column holds the sizes: pass --size-column"),
        ("t.csv", "page,size\n1,2\n3,\n", {"sized": True}, "line 3: .*whole number"),
        ("t.csv", "page,size\n1,2\n3,-4\n", {"sized": True}, "line 3: .*whole number"),
        ("t.csv", "page,size\n1,2\n3,2.5\n", {"sized": True}, "line 3: .*whole number"),
        ("t.csv", "offset,size\n0,99999999999\n", {"page_size": 4}, "a request of over"),
        ("t.oracleGeneral", ORACLE, {"page_size": 4}, "no offsets"),
        ("t.oracleGeneral", ORACLE[:-1], {}, "cut short"),
        ("t.oracleGeneral", "123\n" * 60, {}, "not oracleGeneral"),
    ],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(read, name, content, options, message):
    with pytest.raises(InputError, match=message):
        read(name, content, **options)


names = st.text(st.characters(codec="utf-8", categories=("L", "N", "P")), min_size=1, max_size=8)


@given(
    st.lists(
        st.integers(-(2**63), 2**65).map(str) | names | st.sampled_from(["1-2", "1.0", "-0", "007", "1,2"]), min_size=1
    )
)
def test_lines_give_the_ids_that_the_service_would(read, pages):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK", 16)
        assert read("t", each("{}\n", pages), format="lines") == page_ids(pages).tolist()


@settings(max_examples=300)
@given(
    st.sampled_from(["t", "t.csv", "t.lis", "t.oracleGeneral", "t.gz", "t.zst", "t.parquet", "t.vscsi"]),
    st.binary(max_size=100) | st.text('0123456789 ,;\t\r\n"-eE+.page\x0c\x85\u2028', max_size=100),
    st.sampled_from([None, "1", "2", "0", "page", "", "²"]),
    st.sampled_from(
        [{}, {"sized": True}, {"sized": True, "size_column": "2"}, {"size_column": "1", "page_size": 4096}]
    ),
)
def test_any_bytes_are_read_or_refused(read, name, content, column, options):
    with suppress(InputError):
        assert read(name, content, column=column, **options)


@pytest.mark.parametrize(("filler", "message"), [(b"7", "a line has"), (b"\n", "blank lines"), (b"\0", "not text")])
@pytest.mark.parametrize("name", ["t.gz", "t.lis.gz"])
def test_a_decompression_bomb_is_refused_in_little_memory(read, name, filler, message):
    bomb = gzip.compress(filler * 2**22) * 250
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            read(name, bomb)
        assert tracemalloc.get_traced_memory()[1] < 20 * 2**20
    finally:
        tracemalloc.stop()


def test_long_runs_come_in_bounded_blocks(tmp_path):
    (tmp_path / "t.lis").write_text("0 1000000 0 0\n" * 50_000)
    blocks = read_trace(tmp_path / "t.lis")
    assert np.array_equal(np.concatenate([next(blocks).ids, next(blocks).ids]), np.arange(2**21) % 1_000_000)


def pattern(ids):
    """Each id as the number of distinct ones before its first use."""
    return [list(dict.fromkeys(ids)).index(id) for id in ids]


@pytest.mark.parametrize("separator", [",", " "])
def test_a_key_spans_several_columns(read, separator):
    content = "volume,block\n1,23\n12,3\n23,1\nb,23\n1,23\n".replace(",", separator)
    assert pattern(read("t", content, columns=["volume", "block"])) == [0, 1, 2, 3, 0]


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("t.csv", "Offset,Size\n1024,3000\n2047,2\n9000,0\n0,1\n", {}),
        ("t.csv", "lba,bytes\n2,3000\n3,1024\n0,512\n", {}),
        ("t", "r 1 3000\nw 1 1025\nr 0 1\n", {"column": "2", "size_column": "3", "offset_unit": 1024}),
        ("t.lis", "2 6 0 0\n3 2 0 1\n0 1 0 2\n", {}),
        (
            "t.vscsi",
            b"".join(struct.pack("<IIIHHQQ", 0, n, 1, 40, 256, at, 0) for at, n in [(2, 3000), (3, 513), (1, 9)]),
            {},
        ),
    ],
)
def test_requests_are_cut_into_pages(read, name, content, options):
    assert read(name, content, page_size=1024, **options) == [1, 2, 3, 1, 2, 0]
    assert read(name, content, "sizes", page_size=1024, sized=True, **options) == [1024] * 6


def test_each_disk_has_its_own_pages_and_a_disk_left_out_is_noted(read):
    content, notes = "disk,offset,size\na,0,8\nb,4,4\na,4,4\n", []
    assert pattern(read("t.csv", content, columns=["disk", "offset"], page_size=4, note=notes.append)) == [0, 1, 2, 1]
    assert notes == []
    read("t.csv", content, page_size=4, note=notes.append)
    assert "'disk' is not part of the key" in notes[0]


SIZED = b"".join(struct.pack("<IQIq", 7, page, size, -1) for page, size in [(5, 10), (9, 0), (6, 2**31)])


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("t.csv", f"id,Size\n5,10\n9,0\n6,{2**31}\n", {}),
        ("t", f"5 10\n9 0\n6 {2**31}\n", {"column": "1", "size_column": "2"}),
        ("t.oracleGeneral", SIZED, {}),
    ],
)
def test_sizes_are_used_with_a_budget_and_noted_without_one(read, blocks, name, content, options):
    notes = []
    assert read(name, content, "sizes", sized=True, note=notes.append, **options) == [10, 2**31]
    assert len(notes) == 1
    assert "passed over 1 r" in notes[0]
    assert blocks(name, content, note=notes.append, **options)[0].sizes is None
    assert "--bytes" in notes[1]


def test_records_of_size_0_are_not_counted(read):
    assert read("t.oracleGeneral", SIZED) == [5, 6]


def test_an_operation_marks_deletions(read):
    content = "op,key,size\nget,a,5\nDELETE,a,\nset,a,6\n"
    assert read("t.csv", content, "sizes", sized=True) == [5, 0, 6]
    assert read("t.csv", content, "sizes") == [1, 0, 1]


def test_big_endian_ids(read):
    assert read("t.bin", struct.pack(">3i", 200, 7, 200), format="int32-be") == [200, 7, 200]


def test_times_come_from_the_format_or_from_a_rate(read):
    assert np.diff(read("t.oracleGeneral", ORACLE, "times")).tolist() == [1000] * 4
    assert np.diff(read("t", each("{}\n"), "times", rate=50)).tolist() == [20] * 4


@pytest.mark.parametrize("kind", [pa.string_view(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())])
def test_parquet_columns_of_text(read, kind):
    sink = pa.BufferOutputStream()
    pyarrow.parquet.write_table(pa.table({"key": pa.array(list("abca"), kind), "size": [1, 2, 3, 1]}), sink)
    assert read("t.parquet", sink.getvalue().to_pybytes(), sized=True) == page_ids("abca").tolist()


@pytest.mark.parametrize("name", ["t", "t.csv"])
def test_a_stray_line_among_numbers_is_noted(read, name):
    notes = []
    assert len(read(name, "1\n2\n3\n4\n5\ntruncated\n6\n", note=notes.append)) == 7
    assert "'truncated' is not a number" in notes[0]
