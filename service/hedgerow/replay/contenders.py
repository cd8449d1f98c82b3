"""The settings under which each learner of a backtest runs."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from hedgerow.events.base import explained
from hedgerow.events.config import EngineConfig
from hedgerow.events.settings import TenantSettings
from hedgerow.learners import registry


class Contender(NamedTuple):
    name: str | None  # None if the settings file chooses the learner, tenant by tenant
    config: EngineConfig
    given: dict[str, Any]  # on the command line

    def settings_for(self, tenant: str) -> TenantSettings:
        return self.config.settings_for(self.config.pattern_for(tenant))


def contenders(
    config: EngineConfig, learners: Mapping[str, Mapping[str, Any]], shared: Mapping[str, Any]
) -> list[Contender]:
    """``learners`` has each one's own settings. Of the ``shared`` parameters, each learner gets those that it has.

    >>> learners = {"h": {"learner": "hedge"}, "b": {"learner": "boa"}}
    >>> [each.given for each in contenders(EngineConfig(), learners, {"eta": 2})]
    [{'eta': 2, 'learner': 'hedge'}, {'learner': 'boa'}]
    """
    known = {name: registry.find(own["learner"]).parameters.model_fields.keys() for name, own in learners.items()}
    parameters = set().union(*known.values())
    found = [
        _contender(
            name, config, {key: shared[key] for key in shared if key in known[name] or key not in parameters} | {**own}
        )
        for name, own in learners.items()
    ]
    return found or [_contender(None, config, dict(shared))]


def _contender(name: str | None, config: EngineConfig, given: dict[str, Any]) -> Contender:
    with explained():
        change = TenantSettings.model_validate(given)
    tenants = {pattern: config.settings_for(pattern).changed_by(change) for pattern in config.tenants}
    defaults = config.defaults.changed_by(change)
    return Contender(name, config.model_copy(update={"defaults": defaults, "tenants": tenants}), given)
