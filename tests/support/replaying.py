"""`hedgerow replay` and `hedgerow send` in this process."""

import json
from typing import NamedTuple

from click.testing import CliRunner

from hedgerow.cli import main


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def records(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def record(self):
        (record,) = self.records
        return record


def run(*arguments, **options):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)
    return Run(result.exit_code, result.stdout, result.stderr)


def replay(path, *arguments):
    return run("replay", path, "--json", *arguments)


def write(path, content):
    """Text as it is, a list of dicts as JSON Lines, or a list of rows as CSV."""
    if not isinstance(content, str):
        as_line = (
            json.dumps
            if isinstance(content[0], dict)
            else lambda row: ",".join("" if c is None else str(c) for c in row)
        )
        content = "".join(as_line(line) + "\n" for line in content)
    path.write_bytes(content.encode())
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]
