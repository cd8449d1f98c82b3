"""Which tenants to list, and in what order."""

from typing import Literal

import msgspec

from hedgerow.events.outputs import HealthCode
from hedgerow.events.settings import TaskName

Sort = Literal["name", "attention", "rounds", "pending", "last_event", "last_label", "gap"]
Order = Literal["asc", "desc"]
HealthFilter = Literal["any", "ok", HealthCode]
Rank = tuple[float, str]
"""A tenant's place in a list: the value that it is sorted by, negated for a falling order, and then its name."""


class Selection(msgspec.Struct, frozen=True):
    search: str = ""  # anywhere in the name, in any case
    health: HealthFilter | None = None
    task: TaskName | None = None
    sort: Sort = "name"
    descending: bool = False
    after: Rank | None = None

    @property
    def reverses_names(self) -> bool:
        """Tenants that tie are in rising order of name, unless the names themselves are to fall."""
        return self.descending and self.sort == "name"
