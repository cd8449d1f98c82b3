"""Every command and program in the README and docs/ is run as it stands. ``tests/support/manual.py`` says how."""

import re
import shlex
import subprocess

import click
import pytest

from hedgerow.cli import main
from tests.support import manual, stand_ins
from tests.support.broker import any_broker, or_skip
from tests.support.manual import PAGES, ROOT, blocks, follow, inline_code, needs

ON_KAFKA = [page for page in PAGES if needs(page) & {"broker", "worker"}]
RUNNABLE = [
    pytest.param(page, marks=[pytest.mark.kafka] * (page in ON_KAFKA))
    for page in PAGES
    if any(block.runs for block in blocks(page))
]
PRINTED = {  # besides what a page shows its reader
    "README.md": ['{"tenant":"acme","id":"q1","prediction":0.5,"rounds":0}', '"best_expert":"gbm"', "1 passed"],
    "docs/getting-started.md": ['"rounds":2000}', r"(?m)^5[23]\d\.\d+ \{'arima': 0\.[5-9]"],
    "docs/http.md": ['"prediction":0.55'],
    "docs/client.md": ["shop 101 ", "depot q1 0.55"],
}
INLINE = sorted({span for page in PAGES for span in inline_code(page)})


@pytest.mark.slow
@pytest.mark.parametrize("page", RUNNABLE)
def test_a_page_can_be_followed(page, tmp_path):
    if page in ON_KAFKA:
        with or_skip(), any_broker() as broker:  # one of its own, as the page uses the default topics
            printed = follow(page, tmp_path, broker)
    else:
        printed = follow(page, tmp_path)
    assert [pattern for pattern in PRINTED.get(page, ()) if not re.search(pattern, printed)] == []
    assert all("<svg" in report.read_text() for report in tmp_path.glob("work/*.html"))


@pytest.mark.parametrize("page", PAGES)
def test_no_block_escapes(page):
    assert len(re.findall(r"(?m)^\s*(```|~~~)", (ROOT / page).read_text())) == 2 * len(blocks(page))
    for block in blocks(page):
        where = f"{page}:{block.line}"
        assert block.language in manual.CODE + manual.DATA, where
        assert {mark for mark, _ in block.marks} <= set(manual.MARKS), where
        assert set(block.marked("needs")) <= {*manual.NEEDS, *PAGES}, where
        assert all(page.removeprefix("docs/") in (ROOT / test).read_text() for test in block.marked("tested by")), where
        if block.language in manual.CODE and not block.marked("tested by"):  # A saved program must then be run.
            later = "".join(other.text for other in blocks(page, *manual.CODE) if other.line > block.line)
            assert all(name.removesuffix(".py") in later for name in block.marked("file")), where


@pytest.mark.parametrize("span", [span for span in INLINE if span.startswith("hedgerow ")])
def test_a_command_named_in_the_text_has_those_options(span):
    command, words = main, shlex.split(span)[1:]
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        command = command.get_command(click.Context(command), words.pop(0))
        assert command
    known = {name for parameter in command.params for name in parameter.opts + parameter.secondary_opts}
    assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known | {"--help", "--version"}


def test_the_make_targets_named_in_the_text_exist():
    named = {span.split()[1] for span in INLINE if span.startswith("make ")}
    assert named <= set(re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text()))


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("inline")


@pytest.mark.slow
@pytest.mark.parametrize("span", [span for span in INLINE if re.match(f"python {stand_ins.LONG_RUNNING}|pip ", span)])
def test_a_benchmark_or_install_named_in_the_text_takes_those_arguments(span, scratch):
    program, *arguments = shlex.split(span)
    command = [stand_ins.install(scratch) / program, *arguments]
    done = subprocess.run(command, cwd=manual.clone(scratch), capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "text",
    [
        "```sh\nfalse\ntrue\n```",
        "```sh\nfalse | cat\n```",
        "```python\nraise ValueError\n```",
        "<!-- fails -->\n```sh\ntrue\n```",
        "```sh\necho 1 2\n```\n\n<!-- prints -->\n```text\n2 ... 1\n```",
        "```console\n$ echo one\ntwo\n```",
        "```sh\ndocker build --file absent .\n```",
    ],
)
def test_a_wrong_page_fails(text, tmp_path, monkeypatch):
    monkeypatch.setattr(manual, "ROOT", tmp_path)
    (tmp_path / "page.md").write_text(f"# Title\n\n{text}\n")
    with pytest.raises(AssertionError):
        follow("page.md", tmp_path)
