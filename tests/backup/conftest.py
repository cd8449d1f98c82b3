import pytest

from hedgerow.engine import core
from hedgerow.runtime import backups, restores


@pytest.fixture(autouse=True, scope="module")
def no_pauses():
    """Engines in memory answer at once."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backups, "YIELD_SECONDS", 0)
        patch.setattr(restores, "FIRST_POLL", 0)
        patch.setattr(core.gc, "collect", lambda: 0)  # It takes long among all of pytest's objects.
        yield
