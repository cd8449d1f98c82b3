"""The programs and commands that the earlier release's docs and examples show run on today's code."""

import os
import random
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.broker import free_port
from tests.support.deployment import Deployment

pytestmark = pytest.mark.slow

PAGES = "binary", "boosting", "client", "games", "getting-started", "http", "hypotheses", "operations", "paging"
PAGES += "particles", "python", "replay"
EXAMPLES = "boosted_tenant", "drifting_demand", "kafka_follower", "safest_prior", "serve_models", "spam"
# The one command that needs the changelog's upgrade step: it throws away the question that its page has just asked.
DISCARDS = "hedgerow tenants configure gate --learner soa --hypotheses class.csv"
ELSEWHERE = re.compile(r"benchmarks|docker|helm|examples/")  # They need a clone or a cluster, or are run below.


@pytest.fixture(scope="module")
def site(broker, tmp_path_factory):
    with Deployment(broker, tmp_path_factory.mktemp("programs")) as site:
        site.worker().start().ready()
        yield site


def write_inputs(folder):
    """The files that the pages take their reader to have."""
    dice = random.Random(1)

    def table(name, header, row):
        rows = (",".join(map(str, row(dice.random()))) for _ in range(200))
        (folder / name).write_text("\n".join([header, *rows]) + "\n")

    for name in ("orders.csv", "later-orders.csv"):
        table(name, "amount,account_age,fraud", lambda x: (round(900 * x), dice.randrange(900), int(x > 0.7)))
    table("history.csv", "gbm,rules,label", lambda x: (x + dice.gauss(0, 0.1), dice.random(), x))
    table("votes.csv", "gbm,rules,label", lambda x: (int(x > 0.5), dice.randrange(2), int(x > 0.5)))
    table("rounds.csv", "instance,label", lambda x: ("small", 0) if x < 0.5 else ("large", 1))
    table("trace.txt", "0", lambda x: [int(50 * x)])
    subprocess.run(["gzip", "trace.txt"], cwd=folder, check=True)


def run_script(script, folder, url):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "HEDGEROW_URL": url}
    script = 'curl() { command curl --fail-with-body --silent --noproxy "*" "$@"; }\n' + script
    with (folder / "printed").open("w") as log:
        options = {"cwd": folder, "env": environment, "stdout": log, "stderr": log, "start_new_session": True}
        shell = subprocess.Popen(["bash", "-ec", script.replace("curl -sf ", "curl ")], **options)
    try:
        status = shell.wait(600)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    assert status == 0, (folder / "printed").read_text()[-3000:]


@pytest.mark.parametrize("page", PAGES)
def test_a_page_can_still_be_followed(release, site, tmp_path, page):
    write_inputs(tmp_path)
    steps, worker = [], site.workers[0]
    text = (release.source / f"docs/{page}.md").read_text()
    for language, code in re.findall(r"^```(sh|python)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if "sys.argv" in code:
            (tmp_path / "backup.py").write_text(code)
            assert worker.request("PUT", "/v1/tenants/kept", {"learner": "hedge"})[0] == 200
        elif not ELSEWHERE.search(code):
            steps.append(code if language == "sh" else f"python - <<'END'\n{code}END\n")
    assert steps
    port = str(free_port()) if page == "getting-started" else worker.url.rpartition(":")[2]  # That page serves.
    script = "".join(steps).replace("8080", port).replace("127.0.0.1:9092", site.broker)
    script = script.replace(DISCARDS, f"{DISCARDS} --force")
    run_script(script.replace('prefix="hedgerow"', f'prefix="{site.prefix}"'), tmp_path, f"http://127.0.0.1:{port}")
    for record in worker.request("GET", "/v1/tenants")[1]["tenants"]:  # The pages use the same names.
        worker.request("DELETE", f"/v1/tenants/{record['tenant']}")


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_still_runs(release, site, tmp_path, name):
    url = site.workers[0].url
    shutil.copy(release.source / f"examples/{name}.py", tmp_path)
    arguments = dict.fromkeys(("serve_models", "spam"), f"--url {url}")
    arguments["kafka_follower"] = f"{site.broker} --prefix {site.prefix}"
    run_script(f"python {name}.py {arguments.get(name, '')}", tmp_path, url)
    assert re.search(r"\d", (tmp_path / "printed").read_text())
