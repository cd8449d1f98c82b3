"""Online prediction with expert advice. The names here are imported when first used, so commands start quickly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hedgerow.boosting.boost import boost as boost
    from hedgerow.client.redis import RedisFollower as RedisFollower
    from hedgerow.errors import HedgerowError as HedgerowError
    from hedgerow.errors import InputError as InputError
    from hedgerow.games.solve import solve_game as solve_game
    from hedgerow.learners.registry import register as register
    from hedgerow.model.predictor import Predictor as Predictor
    from hedgerow.paging.follower_cache import FollowerCache as FollowerCache
    from hedgerow.replay.frames import backtest as backtest

_HOMES = {
    "FollowerCache": "paging.follower_cache",
    "HedgerowError": "errors",
    "InputError": "errors",
    "Predictor": "model.predictor",
    "RedisFollower": "client.redis",
    "backtest": "replay.frames",
    "boost": "boosting.boost",
    "register": "learners.registry",
    "solve_game": "games.solve",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hedgerow' has no attribute {name!r}")
    return getattr(import_module(f"hedgerow.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(_HOMES)
