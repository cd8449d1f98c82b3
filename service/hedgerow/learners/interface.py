"""What a learner is.

A learner is a few kernels over a ``Round``. For each question Hedgerow calls ``predict``. For each label it calls
``predict`` again, on the same advice, and then ``learn``. So a learner sees an undelayed stream, in the order of the
labels, and ``bound`` is its theorem for that stream. What the delay cost is measured outside it, and added.

State starts as zeros, and so does the row of each expert that joins later, but for the fields in ``Learner.initial``.

To a learner, an expert in shadow is one that sleeps. The rarer changes are made between rounds, in Python, by the
hooks ``drop``, ``inherit``, ``retune`` and ``start``.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from hedgerow.events.base import Settings
from hedgerow.events.settings import LossName, TaskName
from hedgerow.jit import Words, borrowed, record, words

# What Hedgerow keeps for each expert, over the rounds where this learner saw its advice. Learners may read it. It is
# brought up to date after ``learn``.
# Losses and regrets are weighted. Priors are positive and at most 1, but do not sum to 1.
ACCOUNT = record(prior=float, rounds=int, loss=float, regret=float, delay_cost=float, marks=(float, 2))
FEATURE = record(column=int, value=float)


@borrowed
class Round(NamedTuple):
    """All that a learner's kernels see. Arrays marked (d) have a place for each expert known so far."""

    constants: Words  # from Learner.constants; read only
    state: Words  # Shape.state words
    experts: Words  # Shape.expert words for each expert, or for each feature
    accounts: NDArray[Any]  # (d) ACCOUNT records; none if the tenant's questions carry features
    advice: Words  # (d) NaN for an expert that sleeps; at least one is awake
    features: NDArray[Any]  # FEATURE records by rising column, for learners that take features (or advice as such)
    weights: Words  # (d) predict writes each expert's share here: 0 for a sleeper, 1 in all
    losses: Words  # (d) for learn: each expert's loss, NaN for a sleeper
    memo: Words  # predict may write here; in learn it holds what the second predict wrote
    asked: Words  # for learn: the memo from question time, which is shorter if experts have joined since
    extras: Words  # predict writes the values of Learner.extras here
    work: Words  # scratch, which lasts from predict to learn
    loss: int  # a code from learners.losses
    quantile: float
    rounds: int  # calls of learn (or of observe, if it needs no labels) since this learner started
    tenant_seed: int  # fixed by the seed setting and the tenant
    seed: int  # fixed by the seed setting, the tenant and the id; see learners.draws
    weight: float  # for learn and observe: what the round's losses count for; ``losses`` are not yet scaled by it
    one_sided: bool  # for learn: most questions have had no label, and the labels are all alike, or mostly a rare value
    dropped: int  # experts that have been dropped since this learner started; a bound counts them as sleepers
    dropped_prior: float  # the sum of their priors


Layout = np.dtype[Any] | int
"""A ``record``, whose fields are stored by name and so can come and go, or a plain count of words."""


class Shape(NamedTuple):
    """The memory that a learner needs. Counts are in words.

    >>> Shape(state=record(rate=float, recent=(float, 4)), expert=1).in_words()[:2]
    (5, 1)
    """

    state: Layout = 0
    expert: Layout = 0  # It must be a count if ``pair`` is not 0.
    pair: int = 0  # more words in Round.experts, times d (d + 1) / 2: a triangle, which grows at its end
    memo: Layout = 0
    memo_per_expert: int = 0
    work: int = 0
    work_per_expert: int = 0

    def in_words(self) -> "Sizes":
        return Sizes(*(words(part) if isinstance(part, np.dtype) else part for part in self))


class Sizes(NamedTuple):
    """A ``Shape`` with every part as a count of words."""

    state: int
    expert: int
    pair: int
    memo: int
    memo_per_expert: int
    work: int
    work_per_expert: int


class HypothesisClass(Protocol):
    """Experts that a tenant holds itself: their advice is computed from a question's instance or features."""

    @property
    def names(self) -> Sequence[str]: ...

    @property
    def constants(self) -> Words: ...

    @property
    def advise(self) -> Callable[[Words, Words, Words], None]:
        """A kernel ``(constants, inputs, advice)`` that fills ``advice``."""

    def encode(self, instance: str | float | None, features: Mapping[str, float] | None) -> Sequence[float]:
        """The ``inputs`` of a question. Raises ``InputError`` if the class cannot answer it."""


class Setup(NamedTuple):
    """A learner as one tenant has configured it."""

    parameters: Any  # an instance of Learner.parameters
    hypotheses: HypothesisClass | None


class Memory(NamedTuple):
    """A learner's state as Python sees it. The arrays are views, through which the hooks change it."""

    names: Sequence[str]
    state: Words
    experts: Words
    accounts: NDArray[Any]
    rounds: int  # as in Round

    def records(self, state: np.dtype[Any], expert: np.dtype[Any]) -> tuple[Any, NDArray[Any]]:
        """The record at the start of the state, and a record for each expert."""
        return self.state[: words(state)].view(state)[0], self.experts.view(expert)

    def row(self, column: int) -> Words:
        """One expert's words, for a learner whose ``Shape.pair`` is 0."""
        return self.experts.reshape(len(self.names), len(self.experts) // len(self.names))[column]


Upgrade = Callable[[dict[str, NDArray[Any]]], None]
"""One step from a version of stored state to the next. It may change, add and remove entries of its argument.

The keys are ``state.FIELD``, and ``expert.FIELD`` and ``account.FIELD`` with an entry for each column, and ``rounds``.
A part that ``Shape`` gives as a count has the key ``state`` or ``expert``. Memos are only matched by name.
"""
LEAST_START = 0.01  # the part of the starting weights that is spread evenly, so that every expert can recover


def keeps_bound(setup: Setup, memory: Memory, column: int) -> float:
    """The ``drop`` of a learner whose bound counts the dropped experts, as if they slept."""
    return 0.0


def copy_row(setup: Setup, memory: Memory, heir: int, source: int) -> float:
    """The default ``inherit``, for a ``Shape.pair`` of 0. It knows no theorem, so it gives the bound up."""
    memory.row(heir)[:] = memory.row(source)
    memory.accounts["prior"][heir] = memory.accounts["prior"][source]
    return math.nan


def start_from_prior(setup: Setup, memory: Memory, weights: Words) -> None:
    """The default ``start``: the weights become the priors, under which every theorem holds as it stands."""
    memory.accounts["prior"] = starting_shares(weights)


def starting_shares(weights: Words) -> Words:
    """Weights to start from, none of them 0, as parts of the largest."""
    shares = weights + LEAST_START / len(weights)
    return shares / shares.max()


ANY_LOSS: tuple[LossName, ...] = ("square", "absolute", "log", "pinball", "zero-one")
ANY_TASK: tuple[TaskName, ...] = ("number", "classes", "ranking", "choice")


@dataclass(frozen=True, kw_only=True)
class Learner:
    """One entry of the registry.

    In tasks other than ``number`` the loss is ``LINEAR``: the advice is 0 at question time, and the experts' losses
    at label time. Weights must then depend on who is awake, but not on the values of the advice.
    """

    predict: Callable[[Round], float]
    """Fill ``weights`` and return the prediction, changing no state. With the zero-one loss, the chance of a 1."""
    learn: Callable[[Round, float, float], None] | None
    """``(round, label, prediction)``: update the state. None only for a learner that has ``forecasts``."""
    shape: Callable[[Setup], Shape]
    bound: Callable[[Round], float] | None = None
    """The theorem: a limit on the regret so far against every expert, or NaN if none applies."""
    forecasts: tuple[Callable[..., None], Callable[..., float]] | None = None
    """For the panel learner: the kernels that answer and learn a question with its series and its levels."""
    observe: Callable[[Round], float] | None = None
    """Called once for each question, before ``predict``, and may change state. Unless ``labelled``, returns a loss."""
    parameters: type[Settings] = Settings
    constants: Callable[[Setup], Words] = lambda _: np.empty(0)
    """Built once for each distinct settings. Raises ``InputError`` to refuse them."""
    describe: Callable[[Setup, Memory], dict[str, Any]] | None = None
    """Fields to add to the regret record, or to replace in it."""
    has_description: Callable[[Round], float] | None = None
    """A kernel that returns 0 when ``describe`` would add nothing, which spares that call."""
    check: Callable[[Setup, Memory], bool] | None = None
    """Whether an imported state is safe to run. A learner whose state holds indices or lengths must have one."""
    extras: tuple[str, ...] = ()
    """Further numeric fields of its predictions."""
    losses: tuple[LossName, ...] = ANY_LOSS
    """The first is the default."""
    tasks: tuple[TaskName, ...] = ANY_TASK
    """The first is the default."""
    takes: tuple[str, ...] = ("advice",)
    """``advice``, ``features`` or both. With both, a tenant's first question decides."""
    labelled: bool = True
    """False if it learns from questions alone, so that none is ever pending."""
    linearises: bool = False
    """True if, for classes, it should see gradients in place of losses, and so compete with the best mix."""
    bandit: bool = False
    """True if it can learn from the loss of the chosen action alone."""
    learn_chosen: Callable[[Round, float, bool, int], None] | None = None
    """``(round, loss, logged, delay)``: a bandit's own way to learn from the loss of one action, of any sign.

    ``advice`` holds each expert's chance of that action over the chance that it had, and ``losses`` the chance that it
    was that expert's doing. It must fill ``losses`` with estimates, and bring ``weights``, which are those of the
    question, up to date. ``logged`` says that another policy chose, and ``delay`` counts the labels since the question.
    Without this kernel, ``learn`` gets importance-weighted losses, which must not be negative."""
    contextual: bool = False
    """True if ``Round.features`` should hold the features beside the advice, as ``learners.context`` describes."""
    variant: "Callable[[Any, str], Learner | None] | None" = None
    """``(parameters, task)``: another learner that is to run under this name."""
    extends: "Learner | None" = None
    """A learner whose state it can go on from: each of that one's fields is the start of its own of that name."""
    weighs: bool = False
    """True if ``bound`` allows for ``Round.weight``. If not, the first weight other than 1 ends its bound.

    A round of weight 0 never reaches ``learn``."""

    initial: Mapping[str, float] = field(default_factory=dict)
    """Values other than 0 that fields start at, in new state and in stored state that lacks them. The keys are
    ``state.FIELD``, ``expert.FIELD`` and ``memo.FIELD``."""
    upgrades: tuple[Upgrade, ...] = ()
    """Their number is the version of the learner's state. State of version v goes through ``upgrades[v:]``, and is
    then matched by name. Add one when a field changes its meaning, or must be worked out from others."""

    drop: Callable[[Setup, Memory, int], float] = lambda setup, memory, column: math.nan
    """``(setup, memory, column)``: called before Hedgerow removes a retired expert's row and account. Returns what
    to add to the bound from now on, or NaN to give it up."""
    inherit: Callable[[Setup, Memory, int, int], float] = copy_row
    """``(setup, memory, heir, source)``: give a new column the trust that another has. Returns as ``drop`` does."""
    retune: Callable[[Setup, Setup, Memory], bool] = lambda old, new, memory: False
    """``(old, new, memory)``: adapt the state to new parameters, or to new priors, which the accounts already hold.
    It is asked only if the shape stays the same. False, having changed nothing, asks for a new ``start``."""
    start: Callable[[Setup, Memory, Words], None] = start_from_prior
    """``(setup, memory, weights)``: make new state start from these weights, which sum to 1. Hedgerow adds the regret
    from before the start to the bound."""


def pack(layout: np.dtype[Any], **values: Any) -> Words:
    """One record as words, for ``Learner.constants``. None becomes NaN.

    >>> pack(record(eta=float, horizon=float), eta=2, horizon=None)
    array([ 2., nan])
    """
    return np.array([tuple(values[name] for name in layout.names or ())], layout).view(np.float64)


def extend(layout: np.dtype[Any], **members: Any) -> np.dtype[Any]:
    """A record that starts as ``layout`` does, so that the kernels of that one can run on it as they are."""
    return record(**{name: layout[name] for name in layout.names or ()}, **members)
