"""Opening users' files."""

import lzma
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from hedgerow.errors import InputError
from hedgerow.tables.shutdown import shared_with_arrow

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_OTHER_FORMATS = {
    b"PK\x03\x04": "is a workbook or a zip archive: save the sheet as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "is an Excel workbook: save the sheet as CSV",
    b"\xfd7zXZ": "is compressed with xz: end its name with .xz",
    b"\x1f\x8b": "is compressed with gzip: end its name with .gz",
    b"\xff\xfe": "is UTF-16 text: save it as UTF-8",
    b"\xfe\xff": "is UTF-16 text: save it as UTF-8",
}


@contextmanager
def translated(path: Path) -> Iterator[None]:
    """Turn Arrow's errors into an ``InputError`` that names the file."""
    try:
        yield
    except (pa.ArrowException, OSError, EOFError, lzma.LZMAError, UnicodeDecodeError) as error:
        if isinstance(error, UnicodeDecodeError) or "invalid UTF8" in str(error):
            raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None
        if "straddling object" in str(error):
            raise InputError(f"{path} has a row of several megabytes: is a quotation mark left open?") from None
        raise InputError(f"cannot read {path}: {str(error)[:300]}") from None


def open_bytes(path: Path, threads: bool = False) -> tuple[Any, Any]:
    """A stream of the file's content, and the file under it, whose ``tell`` shows the progress.

    With ``threads``, Arrow may read it in the background.
    """
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file")
    file = pa.OSFile(str(path))
    suffix = path.suffix.lower()
    if suffix == ".xz":  # Arrow has no codec for it. The buffer keeps Python's bytes from Arrow's threads.
        unpacked = lzma.LZMAFile(file)  # noqa: SIM115
        return pa.input_stream(shared_with_arrow(unpacked) if threads else unpacked, buffer_size=2**16), file
    return pa.input_stream(file, compression=_CODECS.get(suffix)), file


def read_start(path: Path, size: int) -> bytes:
    """The first bytes of the content. A format that cannot be read is refused by name."""
    with translated(path), open_bytes(path)[0] as stream:
        start: bytes = stream.read(size)
    for magic, advice in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise InputError(f"{path} {advice}")
    return start
