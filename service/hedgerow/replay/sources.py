"""Telling JSON Lines from a table."""

import codecs
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from hedgerow.errors import InputError
from hedgerow.replay.batches import Reading, SettingsFor, Source
from hedgerow.replay.json_lines import JsonLines
from hedgerow.replay.panels.hubs import join_model_output
from hedgerow.replay.panels.source import table_source
from hedgerow.tables import open_table
from hedgerow.tables.files import read_start
from hedgerow.tables.layout import plain_name


def open_source(path: Path, reading: Reading, settings_for: SettingsFor) -> Source:
    start = read_start(path, 4096).removeprefix(codecs.BOM_UTF8).lstrip()
    if start[:1] == b"[" and start[1:].lstrip()[:1] == b"{":
        raise InputError(f"{path} is a JSON array: write one event on each line, as `jq -c '.[]'` does")
    if start.startswith(b"{") or {".jsonl", ".ndjson"} & {suffix.lower() for suffix in path.suffixes}:
        if reading.columns or reading.labels:
            raise InputError(
                f"{path} holds events, whose fields have fixed names: --column, --label and --labels are for tables"
            )
        return JsonLines(path, reading)
    return table_source(open_table(path, plain_name(reading.columns.get("label", "label"))), reading, settings_for)


@contextmanager
def as_file(path: Path) -> Iterator[Path]:
    """The file itself, a hub's folder as one table, or a copy of a pipe or of standard input (-).

    Tables are read more than once, which a pipe does not allow.
    """
    if path.is_file():
        yield path
        return
    with TemporaryDirectory(prefix="hedgerow-") as folder:
        if str(path) != "-" and path.is_dir():
            join_model_output(path, copy := Path(folder, "model-output.parquet"))
        else:
            copy = Path(folder, "input" if str(path) == "-" else path.name)
            with sys.stdin.buffer if str(path) == "-" else path.open("rb") as pipe, copy.open("wb") as target:
                shutil.copyfileobj(pipe, target)
        yield copy
