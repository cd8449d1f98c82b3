"""From what the user gave to the source and the learners of a backtest."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from hedgerow.events.config import EngineConfig
from hedgerow.events.settings import Snapshot, TenantSettings
from hedgerow.replay.batches import Reading, SettingsFor, Source
from hedgerow.replay.clock import longest_wait
from hedgerow.replay.contenders import Contender, contenders
from hedgerow.replay.states import ANY_TENANT


class Setup(NamedTuple):
    source: Source
    contenders: list[Contender]
    settings: list[TenantSettings]  # all that a tenant may start with


def set_up(
    open_source: Callable[[Reading, SettingsFor], Source],
    reading: Reading,
    config: EngineConfig,
    learners: Mapping[str, Mapping[str, Any]],
    settings: Mapping[str, Any],
    warm: Mapping[str, Snapshot],
) -> Setup:
    """A table of quantiles brings its own levels, unless the user has chosen some."""
    field = contenders(config, learners, settings)

    def settings_for(tenant: str) -> list[TenantSettings]:
        start = warm.get(tenant) or warm.get(ANY_TENANT)
        return [start.settings] if start else [each.settings_for(tenant) for each in field]

    def used() -> list[TenantSettings]:
        patterns = [each.config.settings_for(at) for each in field for at in (None, *each.config.tenants)]
        return patterns + [start.settings for start in warm.values()]

    source = open_source(reading._replace(pace=any(map(longest_wait, used()))), settings_for)
    source.delay = reading.delay
    if source.levels and not any(each.quantiles for each in used()):
        field = contenders(config, learners, {**settings, "quantiles": list(source.levels)})
    return Setup(source, field, used())
