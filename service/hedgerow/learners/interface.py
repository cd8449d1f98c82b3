"""What a learner is.

A learner is a few kernels over a ``Round``. For each question Hedgerow calls ``predict``. For each label it calls
``predict`` again, on the same advice, and then ``learn``. So a learner sees an undelayed stream, in the order of the
labels, and ``bound`` is its theorem for that stream. What the delay cost is measured outside it, and added.

State starts as zeros, and so does the row of each expert that joins later.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from hedgerow.events.base import Settings
from hedgerow.events.settings import LossName, TaskName
from hedgerow.jit import Words, borrowed, record

# What Hedgerow keeps for each expert, over the rounds where it gave advice. Learners may read it. It is brought up
# to date after ``learn``. Priors are positive and at most 1, but do not sum to 1.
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
    rounds: int  # labels learned so far
    tenant_seed: int  # fixed by the seed setting and the tenant
    seed: int  # fixed by the seed setting, the tenant and the id; see learners.draws


class Shape(NamedTuple):
    """The words of memory that a learner needs."""

    state: int = 0
    expert: int = 0
    pair: int = 0  # more words in Round.experts, times d (d + 1) / 2: a triangle, which grows at its end
    memo: int = 0
    memo_per_expert: int = 0
    work: int = 0
    work_per_expert: int = 0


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
    """A learner's state as Python sees it."""

    names: Sequence[str]
    state: Words
    experts: Words
    accounts: NDArray[Any]
    rounds: int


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
    learn: Callable[[Round, float, float], None]
    """``(round, label, prediction)``: update the state."""
    shape: Callable[[Setup], Shape]
    bound: Callable[[Round], float] | None = None
    """The theorem: a limit on the regret so far against every expert, or NaN if none applies."""
    observe: Callable[[Round], float] | None = None
    """Called once for each question, before ``predict``, and may change state. Unless ``labelled``, returns a loss."""
    parameters: type[Settings] = Settings
    constants: Callable[[Setup], Words] = lambda _: np.empty(0)
    """Built once for each distinct settings. Raises ``InputError`` to refuse them."""
    describe: Callable[[Setup, Memory], dict[str, Any]] | None = None
    """Fields to add to the regret record, or to replace in it."""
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


def pack(layout: np.dtype[Any], **values: Any) -> Words:
    """One record as words, for ``Learner.constants``. None becomes NaN.

    >>> pack(record(eta=float, horizon=float), eta=2, horizon=None)
    array([ 2., nan])
    """
    return np.array([tuple(values[name] for name in layout.names or ())], layout).view(np.float64)
