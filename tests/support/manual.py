"""Finding the code blocks of the README and docs/, and running them as a reader would.

A page's ``sh``, ``console`` and ``python`` blocks run in order, in one shell, from an empty folder. Only ports and
addresses are changed. Any command that fails, or any ``curl`` that gets an error status, fails the page. Comments on
the lines just above a block, which readers do not see, say what the text around it says:

``<!-- needs: service -->``      `hedgerow serve` is running from here on.
``<!-- needs: worker -->``       The same with a Kafka broker, at port 9092. ``needs: broker`` gives the broker alone.
``<!-- needs: clone -->``        The block is run in a clone of the repository, and so is the rest of the page.
``<!-- needs: docs/x.md -->``    The reader has followed that page, and has its files.
``<!-- file: NAME -->``          The reader saves this block, in any language, under that name.
``<!-- prints -->``              The block above prints these lines. ``...`` stands for any text.
``<!-- fails -->``               The block ends with an error.
``<!-- tested by: PATH -->``     That test file runs it. At the top of a page, this holds for the whole page.

Commands that need Docker, a cluster or the network, and benchmarks, are checked instead: see ``stand_ins.py``.
"""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tests.support import stand_ins
from tests.support.broker import free_port
from tests.support.programs import need, run

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("docs/**/*.md"))]
CODE = ("sh", "console", "python")
DATA = ("text", "json", "toml", "csv", "yaml", "promql")
MARKS = ("needs", "file", "prints", "fails", "tested by")
NEEDS = ("service", "worker", "broker", "clone")

_BLOCK = re.compile(r"((?:^ *<!--[^\n]*-->\n\n?)*)^( *)```([^\n]*)\n(.*?)^\2```", re.DOTALL | re.MULTILINE)
_MARK = re.compile(r"<!-- *([^:\n]*?) *(?:: *(.*?))? *-->")
_STARTS = "@@ block at line"
_SERVE = """hedgerow serve --data "$SCRATCH/data" {} >"$SCRATCH/service.log" 2>&1 & disown
curl -sf --retry 180 --retry-delay 1 --retry-all-errors -o /dev/null "$HEDGEROW_URL/readyz" 2>/dev/null
"""


class Block(NamedTuple):
    line: int
    language: str
    text: str
    marks: list[tuple[str, str]]

    def marked(self, name):
        return [value for mark, value in self.marks if mark == name]

    @property
    def runs(self):
        return self.language in CODE and not self.marked("tested by") and not self.marked("file")


def blocks(page, *languages):
    """A page's blocks in these languages, or all of them."""
    text = (ROOT / page).read_text()
    whole_page = [mark for mark in _MARK.findall(text.partition("\n\n")[0]) if mark[0] == "tested by"]
    return [
        Block(
            text.count("\n", 0, match.start(3)) + 1,
            match[3],
            re.sub(f"(?m)^{match[2]}", "", match[4]),
            whole_page + _MARK.findall(match[1]),
        )
        for match in _BLOCK.finditer(text)
        if match[3] in languages or not languages
    ]


def inline_code(page):
    """What stands between backticks, outside the blocks."""
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", _BLOCK.sub("", (ROOT / page).read_text()))]


def needs(page):
    own = [value for block in blocks(page) for value in block.marked("needs")]
    return {*own, *(more for value in own if value in PAGES for more in needs(value))}


def follow(page, scratch, broker=None):
    """Follow a page in ``scratch / "work"``, check what it says is printed, and return all that was."""
    port = str(free_port())

    def addressed(text):
        text = re.sub(r"\b8080\b", port, text).replace("0.0.0.0", "127.0.0.1")
        return re.sub(r"\b(localhost|127\.0\.0\.1):9092\b", broker, text) if broker else text

    printed = _run(addressed(_script(page, scratch)), scratch, port)
    outputs = dict(re.findall(rf"{_STARTS} (\d+) of {page}\n(.*?)(?={_STARTS}|\Z)", printed, re.DOTALL))
    output = ""
    for block in blocks(page):
        output = outputs[str(block.line)] if block.runs else output
        if block.marked("prints") or (block.runs and block.language == "console"):
            _check_printed(addressed(re.sub(r"(?m)^\$ .*\n", "", block.text)), output, f"{page}:{block.line}")
    return re.sub(rf"{_STARTS}.*\n", "", printed)


def _script(page, scratch):
    steps = []
    for block in blocks(page):
        steps += [_provide(value, scratch) for value in block.marked("needs")]
        steps += [f"cat > {shlex.quote(name)} <<'@@'\n{block.text}@@\n" for name in block.marked("file")]
        if not block.runs:
            continue
        text = block.text
        if block.language == "python":
            path = scratch / f"{Path(page).stem}_{block.line}.py"  # numba reads a kernel's source from its file.
            text = f"cat > {path} <<'@@'\n{text}@@\npython {path}\n"
        elif block.language == "console":
            text = "".join(re.findall(r"(?m)^\$ (.*\n)", text))
        if block.marked("fails"):
            text = f"if {{\n{text}}}; then echo 'it should have failed'; exit 1; fi\n"
        steps.append(f"echo '{_STARTS} {block.line} of {page}'\n{text}")
    return "".join(steps)


def _provide(needed, scratch):
    if needed in PAGES:
        return _script(needed, scratch)
    if needed == "clone":
        return f"cd {clone(scratch)}\n"
    return {"service": _SERVE.format(""), "worker": _SERVE.format("--broker localhost:9092"), "broker": ""}[needed]


def clone(scratch):
    """The repository's files, with nothing built."""
    if not (folder := scratch / "clone").exists():
        listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).stdout
        for name in (name for name in listed.split("\0") if (ROOT / name).is_file()):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    return folder


def _run(script, scratch, port):
    need("curl")
    (scratch / "work").mkdir()
    (scratch / "script.sh").write_text(script)
    (scratch / ".curlrc").write_text('fail\nsilent\nshow-error\nnoproxy = "*"\n')
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HEDGEROW_")} | {
        "PATH": os.pathsep.join(
            map(str, [stand_ins.install(scratch), Path(sys.executable).parent, os.environ["PATH"]])
        ),
        "HEDGEROW_URL": f"http://127.0.0.1:{port}",
        "HEDGEROW_SERVE_PORT": port,
        "CURL_HOME": str(scratch),
        "SCRATCH": str(scratch),
        "MAKEFLAGS": "",
        "PYTEST": "service/hedgerow/learners/losses.py",  # Or `make test` would come back here.
    }
    with (scratch / "output").open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-e", "-o", "pipefail", scratch / "script.sh"],
            cwd=scratch / "work",
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        status = shell.wait(800)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    printed = (scratch / "output").read_text()
    assert status == 0, printed[-5000:]
    return printed


def _check_printed(expected, output, where):
    """Each line must be found after the one before it. Spacing does not count."""
    rest = " ".join(output.split())
    for line in expected.splitlines():
        found = re.search(".*?".join(map(re.escape, " ".join(line.split()).split("..."))), rest)
        assert found, f"{where} shows {line!r}, but this was printed:\n{output[-5000:]}"
        rest = rest[found.end() :]
