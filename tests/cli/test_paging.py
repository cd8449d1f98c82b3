import json

import pytest
from click.testing import CliRunner

from hedgerow.cli import main
from hedgerow.paging.policies import NAMES


@pytest.fixture
def trace(tmp_path):
    path = tmp_path / "<b>loop.txt"
    path.write_text("page\n" + "".join(f"{time % 60}\n" for time in range(9000)))
    return path


def run(*arguments):
    return CliRunner().invoke(main, ["paging", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize("delay", [0, 1000])
def test_json_is_alone_on_standard_output(trace, delay):
    ran = run(trace, "--size", 50, "--delay", delay, "--json")
    result = json.loads(ran.stdout)
    assert (result["requests"], result["policies"]["LRU"], list(result["policies"])) == (9000, 9000, [*NAMES, "Belady"])
    assert result["policies"]["Belady"] <= result["misses"] < 2500
    assert "passed over 1 line" in ran.stderr


@pytest.mark.parametrize("size", [1, 50, 10**12])
def test_the_table_and_the_report(trace, tmp_path, size):
    ran = run(trace, "--size", size, "--shadow-size", 100, "--report", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert all(name in ran.stdout and name in page for name in (*NAMES, "Follower", "Belady"))
    assert ("estimates" in ran.stdout) == (size > 100)
    assert page.count("<svg") == 3
    assert "&lt;b&gt;loop" in page


def test_a_report_changes_no_figure(trace, tmp_path):
    arguments = trace, "--size", 50, "--delay", 30, "--json"
    assert run(*arguments, "--report", tmp_path / "report.html").stdout == run(*arguments).stdout


def test_refusals(trace, tmp_path):
    assert "--size" in run(trace, "--size", 0).stderr
    assert "--report" in run(trace, "--size", 5, "--report", trace).stderr
    assert "--report" in run(trace, "--size", 5, "--report", tmp_path / "absent" / "report.html").stderr
    refused = run(trace, "--size", 5, "--format", "lis")
    assert (refused.exit_code, refused.stdout) == (1, "")
    assert "line 1" in refused.stderr
