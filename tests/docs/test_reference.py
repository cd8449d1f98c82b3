"""The reference pages leave nothing out, their settings files are valid, and their links lead somewhere."""

import re
import tomllib

import pytest

from hedgerow.cli.serve import ServiceConfig
from hedgerow.events.config import Limits
from hedgerow.events.outputs import Regret
from hedgerow.events.settings import TenantSettings
from hedgerow.learners import registry
from hedgerow.runtime.kafka.foreign.settings import InputSettings
from hedgerow.runtime.kafka.formats.settings import OutputSettings, RegistrySettings
from hedgerow.web.replies import STATUSES
from hedgerow.web.routes import ROUTES
from hedgerow.web.settings import HttpSettings
from tests.support.manual import PAGES, ROOT, blocks


def settings_in(page):
    return [ServiceConfig.model_validate(tomllib.loads(block.text)) for block in blocks(page, "toml")]


def test_the_settings_files_are_valid():
    config = settings_in("docs/settings.md")[0]
    assert config.settings_for(config.pattern_for("fraud-eu")).given() == {"label_timeout": 21600, "loss": "log"}
    keys = ServiceConfig.model_validate(tomllib.loads(blocks("docs/security.md", "toml")[0].text)).http.keys
    assert [key.name for key in keys] == ["shops", "prometheus"]  # tests/kafka/test_security.py runs the later files.
    assert [len(it.kafka.inputs) for it in settings_in("docs/topics.md")[:2]] == [3, 2]
    assert [key.name for key in settings_in("docs/metrics.md")[0].http.keys] == ["prometheus"]


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("settings", [*TenantSettings.model_fields, *Limits.model_fields]),
        ("events", list(Regret.model_fields)),
        ("topics", [name for it in (InputSettings, OutputSettings, RegistrySettings) for name in it.model_fields]),
        ("learners", registry.names()),
        ("http", [*(f"{route.method} {route.path}" for route in ROUTES), *STATUSES, *HttpSettings.model_fields]),
    ],
)
def test_the_reference_leaves_nothing_out(page, names):
    text = (ROOT / "docs" / f"{page}.md").read_text()
    assert [name for name in names if f"`{name}`" not in text] == []


@pytest.mark.parametrize("page", [ROOT / page for page in PAGES], ids=PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
