"""A plan: settings resolved into a learner, its constants and its compiled kernels. Tenants set alike share one."""

from functools import cached_property, lru_cache
from threading import Lock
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
from hedgerow.model import chosen, numbers, options
from hedgerow.model.layout import ACCOUNT_WORDS, CHOICE, CLASSES, LEDGER_WORDS, NUMBER, PLAN, PROFILE_WORDS, RANKING
from hedgerow.model.packing import pack_names

TASKS = {"number": NUMBER, "classes": CLASSES, "ranking": RANKING, "choice": CHOICE}
LEAST_PRIOR = 1e-30  # of the largest, so that no expert is ruled out for good
LEAST_ABSENCE = 1000  # questions without its advice, before an expert leaves the record
_FIRST_TO_FINISH = Lock()


class Plan:
    """Built from settings as JSON, with the defaults written out. That compiles nothing; ``words`` does."""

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
        if learner.variant and settings.hypotheses is None:
            self.learner = learner = learner.variant(parameters, self.task) or learner
        self.forecasts = None
        self.may_be_panel = settings.learner == "auto" and self.task == "number" and settings.hypotheses is None
        if settings.quantiles or learner.forecasts:
            from hedgerow.model.forecasts.setup import ForecastPlan

            self.forecasts = ForecastPlan(settings, learner, self.task, self.loss)
            self.learner = learner = self.forecasts.learner
        self.quantile_advice = bool(self.forecasts and self.forecasts.quantile_advice)
        self.loss = "pinball" if self.quantile_advice else self.loss
        self.hypotheses = None
        if settings.hypotheses is not None:
            from hedgerow.learners.hypotheses import build

            self.hypotheses = build(settings.hypotheses)
        self.setup = Setup(parameters, self.hypotheses)
        self.constants = learner.constants(self.setup)
        self.layouts = learner.shape(self.setup)
        self.shape = self.layouts.in_words()
        self.accounts_at = LEDGER_WORDS + self.shape.state
        # Whether its advice is one number for each expert.
        self.plain = self.task == "number" and self.hypotheses is None and not self.quantile_advice
        prior = settings.prior or {}
        largest = max(prior.values(), default=1.0)
        if largest <= 0:
            raise InputError("prior: at least one share must be above 0")
        self.prior = {name: max(share / largest, LEAST_PRIOR) for name, share in prior.items()}
        self.least_prior = min((self.prior[name] for name in prior if prior[name]), default=1.0)
        self.shadow, self.inherit = frozenset(settings.shadow or ()), settings.inherit or {}
        self._words: Words | None = None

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
        for setting in ("shadow", "inherit"):
            if getattr(self.settings, setting) and (self.settings.hypotheses or "advice" not in learner.takes):
                raise InputError(f"{setting}: it is for experts that send advice, and this tenant takes none")
        for heir, source in (self.settings.inherit or {}).items():
            if heir == source:
                raise InputError(f"inherit.{heir}: an expert cannot inherit from itself")
        if self.settings.default_label is not None:
            self._check_default_label(self.settings.default_label)

    def _check_default_label(self, label: str | float) -> None:
        if self.task == "choice" or not self.learner.labelled:
            raise InputError("default_label: this tenant takes no `label`, so it can have no default")
        if self.task != "number":
            return
        if isinstance(label, str):
            raise InputError("default_label: must be a number, as the tenant's task is number")
        if (self.loss == "log" and not 0 <= label <= 1) or (self.loss == "zero-one" and label not in (0, 1)):
            raise InputError("default_label: must be between 0 and 1 for the log loss, and 0 or 1 for zero-one")

    def prior_of(self, name: str) -> float:
        return self.prior.get(name, self.least_prior)

    def state_words(self, columns: int, by_features: bool) -> int:
        """Without the series, which follow."""
        each = self.shape.expert + (0 if by_features else ACCOUNT_WORDS + PROFILE_WORDS)
        return self.accounts_at + each * columns + self.shape.pair * (columns * (columns + 1) // 2)

    @cached_property
    def address(self) -> int:
        return self.words.ctypes.data

    @property
    def compiled(self) -> bool:
        """Whether ``words`` is at hand."""
        return self._words is not None

    @property
    def words(self) -> Words:
        """The plan as kernels read it. The first call compiles them. Any thread may ask, and all get the same array."""
        if self._words is None:
            words = self._compile()
            with _FIRST_TO_FINISH:
                self._words = words if self._words is None else self._words
        return self._words

    @cached_property
    def has_description(self) -> int:
        """The address of that kernel of the learner, or 0."""
        return entry_point(self.learner.has_description, _round_type()) if self.learner.has_description else 0

    def _compile(self) -> Words:
        learner, settings = self.learner, self.settings
        array, real, whole = numba.float64[::1], numba.float64, numba.int64
        task = numbers if self.task == "number" else chosen if learner.bandit else options
        view, extras = _round_type(), np.frombuffer(pack_names(learner.extras) if learner.extras else b"")
        class_constants = self.hypotheses.constants if self.hypotheses else np.empty(0)
        head = pack(
            PLAN,
            ask=entry_point(task.ask, *[array] * 3, real, array, array, whole, whole),
            tell=entry_point(task.tell, *[array] * 5, whole, whole, numba.boolean),
            predict=entry_point(learner.predict, view),
            learn=entry_point(learner.learn, view, real, real) if learner.learn else 0,
            learn_chosen=entry_point(learner.learn_chosen, view, real, numba.boolean, whole)
            if learner.learn_chosen
            else 0,
            contextual=learner.contextual,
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
            weighs=learner.weighs,
            absence=2**62 if self.hypotheses else max(2 * settings.window, LEAST_ABSENCE),
            has_shadow=bool(self.shadow),
            has_default_label=settings.default_label is not None,
            extras_text=len(extras),
        )
        words = np.concatenate([head, self.constants, class_constants, extras])
        return self.forecasts.wrap(words, view) if self.forecasts else words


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
