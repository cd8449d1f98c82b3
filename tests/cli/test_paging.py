import json
import re

import pytest
from click.testing import CliRunner

from hedgerow.cli import main
from hedgerow.paging.policies import USUAL
from tests.support import workloads
from tests.support.replaying import replay, write

NAMES = [policy.name for policy in USUAL]
PHASES = workloads.joined(workloads.loop(9000, 60), workloads.drifting(12_000, 10))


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
    assert "either --size" in run(trace).stderr
    assert "either --size" in run(trace, "--size", 5, "--bytes", 5).stderr
    assert "4KiB" in run(trace, "--bytes", "lots").stderr
    assert "needs --bytes" in run(trace, "--size", 5, "--objective", "bytes").stderr
    assert "gives no sizes" in run(trace, "--bytes", 5).stderr
    assert "choose from" in run(trace, "--size", 5, "--policies", "LRU,best").stderr
    refused = run(trace, "--size", 5, "--format", "lis")
    assert (refused.exit_code, refused.stdout) == (1, "")
    assert "line 1" in refused.stderr


@pytest.mark.parametrize("separator", ", ")
def test_a_trace_with_no_header_names_its_operations_by_number_and_too_large_a_page_is_noted(tmp_path, separator):
    rows = ["1 a 10 get", "2 a 10 get", "3 a 0 delete", "4 a 10 get", "5 b 99 get"]
    (path := tmp_path / "cluster.txt").write_text("\n".join(rows).replace(" ", separator))
    ran = run(path, "--bytes", 50, "--column", 2, "--size-column", 3, "--op-column", 4, "--json")
    assert (json.loads(ran.stdout)["requests"], json.loads(ran.stdout)["misses"]) == (4, 3)
    assert "1 access(es) are to pages larger than the whole cache" in ran.stderr
    assert "a number from 1 to 4" in run(path, "--bytes", 50, "--column", 2).stderr


def test_a_key_of_two_columns_and_requests_cut_into_pages(tmp_path):
    (tmp_path / "io.csv").write_text("Disk,Offset,Size\n1,0,1500\n2,0,600\n1,1024,100\n")
    arguments = tmp_path / "io.csv", "--size", 9, "--column", "disk", "--column", "offset", "--json"
    for more, counts in [([], (3, 3)), (["--page-size", 512], (6, 5))]:
        result = json.loads(run(*arguments, *more).stdout)
        assert (result["requests"], result["misses"]) == counts


@pytest.mark.parametrize("objective", ["misses", "bytes"])
def test_sizes_are_used_with_a_budget_and_noted_without_one(tmp_path, objective):
    path = tmp_path / "objects.csv"
    path.write_text("id,size\na,600\nb,300\na,600\nc,200\nb,300\nhuge,5000\nb,300\n")
    arguments = path, "--bytes", "1kB", "--policies", "lru", "--objective", objective
    result = json.loads(run(*arguments, "--json", "--report", tmp_path / "report.html").stdout)
    assert (result["misses"], result["missed_bytes"], result["bytes"], result["policies"]) == (
        5,
        6400,
        7300,
        {"LRU": 5},
    )
    assert [point["size"] for point in result["miss_ratio_curve"]] == [250, 500, 1000, 2000, 4000]
    assert "87.67%" in run(*arguments).stdout
    assert "--bytes" in run(path, "--size", 2).stderr


@pytest.mark.parametrize(
    ("pages", "policies", "verdict"),
    [
        (
            workloads.loop(900, 9),
            "LRU,ARC,FIFO",
            "^It is a tie: keep LRU.* No fixed policy is best: all 3 tie",
        ),
        (workloads.loop(9000, 60), "MRU,LRU", r"^Use MRU: .* does not pay .* policy is MRU. MRU has 8\d% fewer misses"),
        (PHASES, "MRU,FIFO", r"^Follow the selector.* is FIFO.* follower has [\d.]+% fewer misses than FIFO"),
        (workloads.loop(9000, 60), "LRU,FIFO", "all 2 tie"),
    ],
)
def test_the_report_opens_with_a_verdict_and_a_tie_is_a_tie(tmp_path, pages, policies, verdict):
    (tmp_path / "trace").write_text("\n".join(map(str, pages)))
    ran = run(tmp_path / "trace", "--size", 50, "--policies", policies, "--report", tmp_path / "report.html")
    lines = [line.strip() for line in ran.stdout.removeprefix("Verdict: ").partition("\n\n")[0].splitlines()]
    assert re.search(verdict, " ".join(lines))
    assert lines[0] in (tmp_path / "report.html").read_text().partition("Verdict")[2][:400]
    result = json.loads(run(tmp_path / "trace", "--size", 50, "--policies", policies, "--json").stdout)
    assert result["verdict"]["text"] == " ".join(lines)


def test_replay_of_accesses_gives_what_the_trace_gives(tmp_path):
    trace = workloads.phases(30, 1000)
    sizes, settings = workloads.sizes_of(trace), {"task": "paging", "cache_bytes": 6000, "objective": "bytes"}
    events = [{"tenant": "db", "action": "configure", "settings": settings}]
    for at in range(0, len(trace), 500):
        events.append(
            {"tenant": "db", "id": at, "pages": trace[at : at + 500].tolist(), "sizes": sizes[at : at + 500].tolist()}
        )
    table = write(tmp_path / "trace.csv", [["id", "size"], *zip(trace, sizes, strict=True)])
    result = json.loads(run(table, "--bytes", 6000, "--objective", "bytes", "--json").stdout)
    record = replay(write(tmp_path / "events.jsonl", events)).record
    assert (record["loss"], record["expert_losses"]) == (result["missed_bytes"], result["policies_missed_bytes"])
