"""The commands and the code on the first pages that a user reads are run as they stand."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from hedgerow.cli.serve import ServiceConfig
from hedgerow.events.config import Limits, read_toml
from hedgerow.events.outputs import Regret
from hedgerow.events.settings import TenantSettings
from hedgerow.learners import registry
from tests.support.broker import free_port
from tests.support.programs import need

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    return [(language, text) for language, text in found if language in languages]


def follow(page, folder, scratch):
    """Run a page's blocks in order in one shell, on a free port, and return what they print."""
    need("curl")
    steps = [text if kind == "sh" else f"python - <<'END'\n{text}END\n" for kind, text in blocks(page, "sh", "python")]
    port, output = str(free_port()), scratch / "output"
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "HEDGEROW_URL": f"http://127.0.0.1:{port}",
        "HEDGEROW_SERVE_PORT": port,
        "HEDGEROW_SERVE_DATA": str(scratch / "data"),
        "MAKEFLAGS": "",
        "PYTEST": "service/hedgerow/learners/losses.py",  # Or `make test` would come back here.
    }
    with output.open("w") as file:
        command = ["bash", "-ec", "".join(steps).replace("8080", port)]
        shell = subprocess.Popen(command, cwd=folder, env=environment, stdout=file, stderr=file, start_new_session=True)
    try:
        status = shell.wait(800)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    assert status == 0, output.read_text()
    return output.read_text()


def test_the_readme(tmp_path):
    printed = follow("README.md", ROOT, tmp_path)
    assert '{"tenant":"acme","id":"q1","prediction":0.5,"rounds":0}' in printed
    assert '"best_expert":"gbm"' in printed and "1 passed" in printed


def test_getting_started(tmp_path):
    printed = follow("docs/getting-started.md", tmp_path, tmp_path)
    assert '"rounds":2000}' in printed and re.search(r"^5[23]\d\.\d+ \{'arima': 0\.[5-9]", printed, re.MULTILINE)
    assert "<svg" in (tmp_path / "report.html").read_text()


def test_the_python_page(tmp_path):
    assert follow("docs/python.md", tmp_path, tmp_path) == ""


def test_the_settings_file_is_valid(tmp_path):
    (tmp_path / "settings.toml").write_text(blocks("docs/settings.md", "toml")[0][1])
    config = ServiceConfig.model_validate(read_toml(tmp_path / "settings.toml"))
    assert config.settings_for(config.pattern_for("fraud-eu")).given() == {"label_timeout": 21600, "loss": "log"}


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("settings", [*TenantSettings.model_fields, *Limits.model_fields]),
        ("events", list(Regret.model_fields)),
        ("learners", registry.names()),
    ],
)
def test_the_reference_leaves_nothing_out(page, names):
    text = (ROOT / "docs" / f"{page}.md").read_text()
    assert [name for name in names if f"`{name}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
