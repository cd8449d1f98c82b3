"""A paging tenant's shadows, as the engine keeps them. Its keys are ``g``, the tenant's code, and anything after."""

from collections.abc import Sequence
from typing import Any

from hedgerow.engine.store import Table
from hedgerow.errors import InputError
from hedgerow.events.config import Limits
from hedgerow.events.settings import TenantSettings
from hedgerow.jit import Ints


def pack_pages(pages: Sequence[int | str]) -> Ints:
    """Page ids as ``Feed.apply`` takes them. Raises ``InputError``."""
    raise InputError("paging is not built yet")


class Feed:
    nbytes: int

    @classmethod
    def new(cls, table: Table, code: int, settings: TenantSettings, limits: Limits) -> "Feed":
        """Raises ``InputError`` to refuse the settings. Writes nothing: an older feed is dropped after this."""
        raise InputError("paging is not built yet")

    @classmethod
    def load(cls, table: Table, code: int, settings: TenantSettings, limits: Limits) -> "Feed":
        raise NotImplementedError

    def apply(self, pages: Ints) -> None:
        """Run a fresh batch of accesses."""

    def save(self) -> None:
        """Put what has changed in the table. Called once after each batch that changed the tenant."""

    def drop(self) -> None:
        """Delete all its keys."""

    def report(self) -> dict[str, Any]:
        """Its part of the regret record: the fields of ``Model.report``."""
        raise NotImplementedError

    def policy(self) -> dict[str, Any]:
        """The policy record, without the tenant's name."""
        raise NotImplementedError
