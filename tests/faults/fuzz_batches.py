"""Feeds the worker's reader of record batches with odd and damaged batches.

    python -m tests.faults.fuzz_batches --cases 100000

The batches are encoded here, by the protocol's description. A legal one must be read as it was written. Any other must
give a consistent chunk, or be refused as corrupt. Memory must stay within a few times the limit on unpacked batches.
"""

import faulthandler
import random
import struct
import tracemalloc
from collections import Counter
from functools import partial

import click
import cramjam
from aiokafka.codec import snappy_encode
from aiokafka.errors import CorruptRecordException
from aiokafka.record.util import calc_crc32c

from hedgerow.events.batches import UNPACKED_BYTES, UNREAD
from hedgerow.runtime.kafka.internals.records import KIND_HEADER, read_chunk

MOST_MEMORY = 4 * UNPACKED_BYTES
NONE, GZIP, SNAPPY, LZ4, ZSTD = range(5)
COMPRESS = [bytes, cramjam.gzip.compress, snappy_encode, cramjam.lz4.compress, cramjam.zstd.compress]
APPEND_TIME = 8
EXTREMES = [-(2**31), -2, -1, 0, 1, 127, 2**15, 2**24, 2**31 - 1]
NAMES = [b"", b"trace", "café".encode(), "café".encode("latin-1"), b"\xff\0", KIND_HEADER.encode()]


def varint(number):
    rest, encoded = (number << 1) ^ (number >> 63), bytearray()
    while rest > 127:
        encoded.append(rest & 127 | 128)
        rest >>= 7
    return bytes([*encoded, rest])


def record(delta, key, value, headers=(), number=varint):
    """`number` encodes every length and count, and may lie."""

    def sized(data):
        return number(-1) if data is None else number(len(data)) + data

    body = b"\0\0" + number(delta) + sized(key) + sized(value) + number(len(headers))
    body += b"".join(sized(name) + sized(text) for name, text in headers)
    return number(len(body)) + body


def batch(offset, packed, count, attributes, last=None):
    last = count - 1 if last is None else last
    checked = struct.pack(">hiqqqhii", attributes, last, 1000, 2000, 7, 0, 0, count) + bytes(packed)
    return struct.pack(">qiibI", offset, 9 + len(checked), 0, 2, calc_crc32c(checked)) + checked


def contents(dice):
    def data():
        return dice.choice([None, b"", dice.randbytes(dice.randrange(40)), b"x" * dice.randrange(3000)])

    return [
        (data(), data(), [(dice.choice(NAMES), data()) for _ in range(dice.choice([0, 0, 1, 5]))])
        for _ in range(dice.randint(1, 6))
    ]


def legal(dice):
    """Batches as any broker passes them on, of which a fetch may cut the last one short, and their values."""
    data, values = b"", []
    for _ in range(dice.randint(1, 4)):
        records, codec = contents(dice), dice.randrange(5)
        packed = COMPRESS[codec](b"".join(record(delta, *it) for delta, it in enumerate(records)))
        data += batch(len(values), packed, len(records), codec | dice.choice([0, APPEND_TIME]))
        values += [value for _, value, _ in records]
    cut = batch(len(values), record(0, b"k", b"v"), 1, NONE)
    return data + cut[: dice.randrange(len(cut))], values


def scrambled(dice, data):
    data = bytearray(data)
    for _ in range(dice.randint(1, 3)):
        start = dice.randrange(len(data) + 1)
        data[start : start + dice.choice([0, 1, 1, 4, 50])] = dice.choice([b"", b"\xff" * 5, dice.randbytes(1)])
    return bytes(data)


def in_transit(dice):
    """Damage that leaves the checksum as it was."""
    return scrambled(dice, legal(dice)[0]), None


def ill_formed(dice):
    """A batch whose checksum is right and whose content is not. A broker need not unpack a batch to check it."""
    records, codec = contents(dice), dice.randrange(5)
    harm = dice.choice(["lengths", "records", "packing", "count", "last", "attributes"])

    def number(true):
        return varint(dice.choice([*EXTREMES, 2**62]) if harm == "lengths" and dice.random() < 0.1 else true)

    plain = b"".join(record(delta, *it, number) for delta, it in enumerate(records))
    packed = COMPRESS[codec](scrambled(dice, plain) if harm == "records" else plain)
    packed = scrambled(dice, packed) if harm == "packing" else packed
    count = dice.choice(EXTREMES) if harm == "count" else len(records)
    last = dice.choice(EXTREMES[3:]) if harm == "last" else len(records) - 1
    return batch(0, packed, count, dice.randrange(64) if harm == "attributes" else codec, last), None


def large(name, _):
    """Small on the wire, and large once it is read."""
    if name == "a value":
        return batch(0, COMPRESS[ZSTD](record(0, None, bytes(2 * UNPACKED_BYTES))), 1, ZSTD), [UNREAD]
    if name == "many batches":
        packed = COMPRESS[ZSTD](record(0, None, bytes(UNPACKED_BYTES // 8)))
        return b"".join(batch(offset, packed, 1, ZSTD) for offset in range(100)), None
    if name == "many keys":
        packed = COMPRESS[ZSTD](record(0, bytes(UNPACKED_BYTES // 8), None))
        return b"".join(batch(offset, packed, 1, ZSTD) for offset in range(100)), None
    if name == "many headers":
        body = b"\0\0\0\1\1" + varint(6_000_000) + b"\0\0" * 6_000_000
        return batch(0, COMPRESS[ZSTD](varint(len(body)) + body), 1, ZSTD), None
    if name == "more records than offsets":
        return batch(0, COMPRESS[ZSTD](record(0, None, None) * 3_000_000), 3_000_000, ZSTD, last=0), None
    return batch(0, b"\xff\xff\xff\xff\x07\0x", 1, SNAPPY), None  # It claims to unpack to 2 GB.


LARGE = ["a value", "many batches", "many keys", "many headers", "more records than offsets", "a claimed size"]


def fault_in(data, values, may_be_refused):
    tracemalloc.reset_peak()
    before = tracemalloc.get_traced_memory()[0]
    try:
        chunk = read_chunk(data, 0, [(7, 0)], keys=True)
    except CorruptRecordException:
        return None if may_be_refused else "it is refused, although its checksum is right, so the shard would stop"
    except Exception as error:
        return f"it raises {type(error).__name__}"
    if tracemalloc.get_traced_memory()[1] - before > MOST_MEMORY:
        return "it takes too much memory"
    if len({len(column) for column in (chunk.offsets, chunk.times, chunk.keys, chunk.values)}) > 1:
        return "its columns differ in length"
    if values is not None and chunk.values != values:
        return "its values are misread"
    offsets = [chunk.start - 1, *chunk.offsets, chunk.end]
    if not may_be_refused and offsets != sorted(set(offsets)):
        return "its offsets do not rise from the chunk's start to its end"
    return None


def fuzz(cases, seed):
    """For each fault: how many cases had it, and the first of them."""
    makers = [(name, partial(large, name)) for name in LARGE]
    makers += [(make.__name__, make) for make in (legal, in_transit, ill_formed, ill_formed)] * (cases // 4)
    counts, first = Counter(), {}
    tracemalloc.start()
    for number, (name, make) in enumerate(makers):
        if fault := fault_in(*make(random.Random(f"{seed} {number}")), may_be_refused=make is in_transit):
            counts[name, fault] += 1
            first.setdefault((name, fault), number)
    return [f"{name}: {fault} ({count} cases, first {first[name, fault]})" for (name, fault), count in counts.items()]


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--cases", default=100_000)
@click.option("--seed", default=1)
def main(cases, seed):
    faulthandler.enable()
    if faults := fuzz(cases, seed):
        raise click.ClickException("\n".join(faults))
    click.echo(f"No fault in {cases} cases.")


if __name__ == "__main__":
    main()
