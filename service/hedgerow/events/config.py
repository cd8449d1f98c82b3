"""The service's settings file."""

import tomllib
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pydantic import Field, PositiveInt

from hedgerow.errors import InputError
from hedgerow.events.base import Settings, explained
from hedgerow.events.settings import TenantSettings


class Limits(Settings):
    """Past one of these, an event is rejected with the reason `limit`."""

    event_bytes: PositiveInt = Field(1_000_000, description="The size of one event.")
    control_bytes: PositiveInt = Field(16_000_000, description="The size of one control event, such as an import.")
    experts: PositiveInt = Field(4096, description="Experts in one tenant. Long-absent ones make room.")
    features: PositiveInt = Field(262_144, description="Features that one tenant has ever named.")
    options: PositiveInt = Field(4096, description="Classes, items or actions in one question.")
    state_bytes: PositiveInt = Field(64_000_000, description="The memory of one tenant's learner.")
    pending: PositiveInt = Field(10_000_000, description="Questions, or labels, that wait in one tenant.")
    tenants: PositiveInt = Field(2_000_000, description="Tenants in one partition.")


class EngineConfig(Settings):
    """The part of the settings file that the engine reads."""

    limits: Limits = Field(default_factory=Limits)
    cache_mb: PositiveInt = Field(192, description="Memory for tenants and pending questions, in each partition.")
    defaults: TenantSettings = Field(default_factory=TenantSettings, description="For every new tenant.")
    tenants: dict[str, TenantSettings] = Field(
        default_factory=dict, description='For new tenants by name pattern, such as "shop-*". The first match wins.'
    )

    def pattern_for(self, tenant: str) -> str | None:
        return next((pattern for pattern in self.tenants if fnmatchcase(tenant, pattern)), None)

    def settings_for(self, pattern: str | None) -> TenantSettings:
        return self.defaults if pattern is None else self.defaults.changed_by(self.tenants[pattern])


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from None


def read_engine_config(path: Path | None) -> EngineConfig:
    """The engine's part of a settings file. The tables that only a running service reads are passed over."""
    tables = read_toml(path) if path else {}
    with explained():
        return EngineConfig.model_validate({name: tables[name] for name in tables if name not in ("kafka", "http")})
