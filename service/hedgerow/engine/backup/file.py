"""A backup as a file: two lines of text that say what it is, and then checked frames."""

import struct
from collections.abc import Iterator
from typing import IO

import msgspec
from xxhash import xxh3_128, xxh32_intdigest

from hedgerow.errors import InputError

FORMAT = 1
MEDIA_TYPE = "application/octet-stream"
CHECKED_HEADER = "Hedgerow-Checks-File"  # The client that sends it would notice a backup that failed midway.
PIECE, END, FAILURE = b"P", b"E", b"F"
LAYOUT = (
    "After this line come frames. Each has a kind (1 byte), its content's length (4 bytes), the XXH32 of those five "
    "bytes (4 bytes), the content, and the XXH3-128 of all the file before that checksum (16 bytes). Numbers are "
    "big-endian. Kind P is a piece of state: its unpacked length (4 bytes), then MessagePack with named fields, in "
    "Zstandard. The last frame has kind E and totals in JSON, or kind F and the reason why the backup failed."
)
_FIRST_WORDS, _LONGEST_LINE, _CHECKSUM_BYTES = b"hedgerow backup ", 10_000, 16
_START, _HEAD = struct.Struct(">cI"), struct.Struct(">cII")


class Header(msgspec.Struct):
    id: str
    time: int  # when the backup began, in milliseconds since 1970
    release: str
    state_format: int
    shards: int
    layout: str = LAYOUT


class Totals(msgspec.Struct):
    tenants: int = 0
    pending: int = 0


class Encoder:
    """Gives the bytes of a file, in order."""

    def __init__(self) -> None:
        self._checksum = xxh3_128()

    def header(self, header: Header) -> bytes:
        return self._counted(b"%b%d\n%b\n" % (_FIRST_WORDS, FORMAT, msgspec.json.encode(header)))

    def frame(self, kind: bytes, content: bytes) -> bytes:
        head = _HEAD.pack(kind, len(content), xxh32_intdigest(_START.pack(kind, len(content))))
        return self._counted(head + content) + self._counted(self._checksum.digest())

    def _counted(self, data: bytes) -> bytes:
        self._checksum.update(data)
        return data


class Decoder:
    """Reads a file from its start. It raises ``InputError`` for one that is cut, damaged or no backup."""

    totals: Totals
    """Known once ``pieces`` has ended."""

    def __init__(self, file: IO[bytes]) -> None:
        file.seek(0)
        self._file, first = file, file.readline(_LONGEST_LINE)
        number = first.removeprefix(_FIRST_WORDS).removesuffix(b"\n")
        if not first.startswith(_FIRST_WORDS):
            raise _refusal("is not one that `hedgerow backup` wrote. If it was compressed or archived, unpack it first")
        if number.isdigit() and len(number) < 10 and int(number) > FORMAT:
            raise _refusal(f"has format {int(number)}, and this release reads up to {FORMAT}: use a later release")
        second = file.readline(_LONGEST_LINE)
        self._checksum = xxh3_128(first + second)
        try:
            self.header = msgspec.json.decode(second, type=Header)
        except ValueError:
            raise _refusal("is cut short or damaged in its first two lines") from None

    def pieces(self) -> Iterator[bytes]:
        """Each is checked before it is given. The file is whole only if this ends without an error."""
        while (frame := self._frame())[0] == PIECE:
            yield frame[1]
        kind, content = frame
        if kind != END:
            raise _refusal(f"was not finished: {content[:1000].decode(errors='replace')}")
        if self._file.read(1):
            raise _refusal(f"is damaged: it goes on after its end, at byte {self._file.tell() - 1}")
        self.totals = msgspec.json.decode(content, type=Totals)

    def _frame(self) -> tuple[bytes, bytes]:
        start = self._file.tell()
        kind, length, check = _HEAD.unpack(self._read(_HEAD.size))
        if check == xxh32_intdigest(_START.pack(kind, length)):  # A wrong length must not be read.
            content, expected = self._read(length), self._checksum.digest()
            if self._read(_CHECKSUM_BYTES) == expected:
                return kind, content
        raise _refusal(f"is damaged: the frame at byte {start} fails its checksum")

    def _read(self, count: int) -> bytes:
        if len(data := self._file.read(count)) < count:
            raise _refusal(f"is cut short, after {self._file.tell()} bytes")
        self._checksum.update(data)
        return data


def verify(file: IO[bytes]) -> Decoder:
    """Read a file to its end."""
    decoder = Decoder(file)
    for _ in decoder.pieces():
        pass
    return decoder


def _refusal(what: str) -> InputError:
    return InputError(f"the backup {what}", "invalid_state")
