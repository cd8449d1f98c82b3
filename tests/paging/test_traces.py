import bz2
import gzip
import lzma
import struct
import tracemalloc
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.errors import InputError
from hedgerow.paging import traces_text
from hedgerow.paging.pages import page_ids
from hedgerow.paging.traces import read_trace

PAGES = [5, 6, 7, 5, 2**40]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traces")

    def read(name, content, **options):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return np.concatenate(list(read_trace(folder / name, **options))).tolist()

    return read


def each(pattern, pages=PAGES):
    return "".join(pattern.format(page, time=time + 100) for time, page in enumerate(pages))


ORACLE = b"".join(struct.pack("<IQIq", time, page, 512, -1) for time, page in enumerate(PAGES))
FILES = {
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
        ("t", ORACLE, {}, "not text|not UTF-8"),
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
        patch.setattr(traces_text, "BLOCK", 16)
        assert read("t", each("{}\n", pages), format="lines") == page_ids(pages).tolist()


@settings(max_examples=300)
@given(
    st.sampled_from(["t", "t.csv", "t.lis", "t.oracleGeneral", "t.gz", "t.zst", "t.parquet"]),
    st.binary(max_size=100) | st.text('0123456789 ,;\t\r\n"-eE+.page\x0c\x85\u2028', max_size=100),
    st.sampled_from([None, "1", "2", "0", "page", "", "²"]),
)
def test_any_bytes_are_read_or_refused(read, name, content, column):
    with suppress(InputError):
        assert read(name, content, column=column)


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
    assert np.array_equal(np.concatenate([next(blocks), next(blocks)]), np.arange(2**21) % 1_000_000)
