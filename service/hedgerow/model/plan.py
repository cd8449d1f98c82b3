"""A plan: settings resolved into a learner, its constants and its compiled kernels. Tenants set alike share one."""

from functools import cached_property, lru_cache
from typing import Any

import numba
import numpy as np

from hedgerow.errors import InputError
from hedgerow.events.base import explained
from hedgerow.events.settings import TenantSettings
from hedgerow.jit import Words, entry_point
from hedgerow.learners import registry
from hedgerow.learners.interface import ACCOUNT, FEATURE, Round, Setup, pack
from hedgerow.learners.losses import CODES
from hedgerow.model import numbers, options
from hedgerow.model.layout import ACCOUNT_WORDS, CHOICE, CLASSES, LEDGER_WORDS, NUMBER, PLAN, RANKING

TASKS = {"number": NUMBER, "classes": CLASSES, "ranking": RANKING, "choice": CHOICE}
LEAST_PRIOR = 1e-30  # of the largest, so that no expert is ruled out for good


class Plan:
    """Built from settings as JSON, with the defaults spelt out. That compiles nothing; ``words`` does."""

    def __init__(self, text: bytes) -> None:
        self.text = text
        self.settings = settings = TenantSettings.model_validate_json(text)
        self.learner = learner = registry.find(settings.learner)
        self.task = settings.task or learner.tasks[0]
        self.loss = settings.loss or learner.losses[0]
        self._check_fit()
        unknown = settings.parameters.keys() - learner.parameters.model_fields.keys()
        if unknown:
            known = ", ".join([*learner.parameters.model_fields, *TenantSettings.model_fields])
            raise InputError(f"{min(unknown)[:60]}: not a setting of the learner {settings.learner}, which has {known}")
        with explained():
            parameters = learner.parameters.model_validate(settings.parameters)
        self.hypotheses = None
        if settings.hypotheses is not None:
            from hedgerow.learners.hypotheses import build

            self.hypotheses = build(settings.hypotheses)
        self.setup = Setup(parameters, self.hypotheses)
        self.constants = learner.constants(self.setup)
        self.shape = learner.shape(self.setup).in_words()
        self.accounts_at = LEDGER_WORDS + self.shape.state
        self.plain = self.task == "number" and self.hypotheses is None  # Its advice is one number for each expert.
        prior = settings.prior or {}
        largest = max(prior.values(), default=1.0)
        if largest <= 0:
            raise InputError("prior: at least one share must be above 0")
        self.prior = {name: max(share / largest, LEAST_PRIOR) for name, share in prior.items()}
        self.least_prior = min((self.prior[name] for name in prior if prior[name]), default=1.0)

    def _check_fit(self) -> None:
        name, learner = self.settings.learner, self.learner
        if self.task not in learner.tasks:
            raise InputError(f"task: the learner {name} does {' or '.join(learner.tasks)}, not {self.task}")
        if self.loss not in learner.losses:
            raise InputError(f"loss: the learner {name} takes {' or '.join(learner.losses)}, not {self.loss}")
        if self.task == "classes" and self.loss not in ("square", "log", "zero-one"):
            raise InputError("loss: the classes task takes square, log or zero-one")
        if self.settings.hypotheses is not None and (self.task != "number" or "advice" not in learner.takes):
            raise InputError("hypotheses: they need the number task and a learner that takes advice")

    def state_words(self, columns: int, by_features: bool) -> int:
        each = self.shape.expert + (0 if by_features else ACCOUNT_WORDS)
        return self.accounts_at + each * columns + self.shape.pair * (columns * (columns + 1) // 2)

    @cached_property
    def address(self) -> int:
        return self.words.ctypes.data

    @cached_property
    def words(self) -> Words:
        """The plan as kernels read it."""
        learner, settings = self.learner, self.settings
        array, real, whole = numba.float64[::1], numba.float64, numba.int64
        task = numbers if self.task == "number" else options
        step, view = (*[array] * 5, whole, whole), _round_type()
        class_constants = self.hypotheses.constants if self.hypotheses else np.empty(0)
        head = pack(
            PLAN,
            ask=entry_point(task.ask, *step),
            tell=entry_point(task.tell, *step, numba.boolean),
            predict=entry_point(learner.predict, view),
            learn=entry_point(learner.learn, view, real, real),
            bound=entry_point(learner.bound, view) if learner.bound else 0,
            observe=entry_point(learner.observe, view) if learner.observe else 0,
            advise=entry_point(self.hypotheses.advise, array, array, array) if self.hypotheses else 0,
            **self.shape._asdict(),
            task=TASKS[self.task],
            loss=CODES[self.loss],
            quantile=settings.quantile,
            seed=settings.seed,
            window=settings.window,
            extras=len(learner.extras),
            constants=len(self.constants),
            class_constants=len(class_constants),
            takes_features="features" in learner.takes,
            labelled=learner.labelled,
            linearises=learner.linearises,
            bandit=learner.bandit,
        )
        return np.concatenate([head, self.constants, class_constants])


def _round_type() -> Any:
    arrays: dict[str, Any] = dict.fromkeys(Round._fields, np.empty(0))
    arrays |= {"accounts": np.empty(0, ACCOUNT), "features": np.empty(0, FEATURE)}
    arrays |= {"loss": 0, "quantile": 0.5, "rounds": 0, "tenant_seed": 0, "seed": 0}
    arrays |= {"weight": 1.0, "one_sided": False, "dropped": 0, "dropped_prior": 0.0}
    return numba.typeof(Round(**arrays))


def plan_for(settings: TenantSettings) -> Plan:
    """Raises ``InputError`` if the settings do not go together."""
    return _cached_plan(settings.model_dump_json(exclude_none=True).encode())


_cached_plan = lru_cache(maxsize=256)(Plan)
