"""What a model can see of its tenant's health: the counts that kernels keep, and the findings drawn from them."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from hedgerow.jit import Words, fields, inner
from hedgerow.learners.draws import scramble
from hedgerow.model.layout import CLASS_BITS, LEDGER, PLAN, profiles_of

LEAST_STREAK = 10  # equal labels, if they are all that there have been
LATER_STREAK = 5000  # and if other values came before them
LEAST_UNLABELLED = 30  # questions, before a learner is told that its labels are one-sided
FADE, LEAST_UNMATCHED = 0.99, 5.0  # so about 5 of the last 100 labels
LONG_MISS = 200  # labels in a row, which tell where there are too many classes for the Bloom filter
MOST_NAMED = 5

ADVICE_RULES = {
    "number": "a number within ±1e50, and between 0 and 1 for the log and zero-one losses",
    "quantiles": "quantiles by level that are within ±1e50, and reach 0.5 and each of the setting `quantiles`",
    "classes": "a class, or probabilities by class that sum to 1",
    "ranking": "a list of distinct items",
    "choice": "an action, or probabilities by action that sum to 1",
}


@inner
def note_advice(plan: Words, state: Words, column: int, usable: bool) -> None:
    profile, question = profiles_of(plan, state)[column], fields(state, LEDGER).questions + 1
    if usable:
        profile.advised_at = question
    else:
        profile.unusable, profile.unusable_at = min(profile.unusable + 1, 2**31 - 1), question


@inner
def note_label(plan: Words, state: Words, bits: int) -> bool:
    """Count a label that is about to be learned, and return ``Round.one_sided``."""
    ledger = fields(state, LEDGER)
    same = bits == ledger.last_label
    ledger.streak_start = ledger.streak_start if same or not ledger.rounds else ledger.questions
    ledger.last_label, ledger.streak = bits, ledger.streak + 1 if same else 1
    most_unlabelled = ledger.questions - ledger.streak >= max(ledger.streak + 1, LEAST_UNLABELLED)
    return ledger.streak > ledger.rounds and most_unlabelled and not fields(plan, PLAN).has_default_label


@inner
def note_class(state: Words, code: int) -> None:
    bit = scramble(code, 0) & (CLASS_BITS - 1)
    fields(state, LEDGER).classes[bit // 64] |= 1 << bit % 64


@inner
def note_match(state: Words, code: int, matched: bool) -> None:
    """Count a label's class, which was or was not among those of its question."""
    ledger, bit = fields(state, LEDGER), scramble(code, 0) & (CLASS_BITS - 1)
    ledger.misses = 0 if matched else ledger.misses + 1
    known = matched or (ledger.classes[bit // 64] >> bit % 64 & 1 != 0 and ledger.misses < LONG_MISS)
    ledger.unmatched = (FADE * ledger.unmatched if ledger.unmatched > 1e-3 else 0.0) + (not known)


def one_sided_labels(ledger: Any) -> list[dict[str, str]]:
    streak, questions = int(ledger["streak"]), int(ledger["questions"] - ledger["streak_start"])
    if streak < (LEAST_STREAK if streak >= ledger["rounds"] else LATER_STREAK) or 2 * streak >= questions:
        return []
    detail = (
        f"The last {streak} labels all have one value, and most of the last {questions} questions have none. "
        "If silence means the other outcome, set default_label to it; otherwise send the missing labels."
    )
    return [{"code": "one_sided_labels", "detail": detail}]


def unmatched_labels() -> list[dict[str, str]]:
    detail = (
        "Many recent labels name a class that no expert has given, so every expert counts as wrong. "
        "Spell the classes in labels as the experts do."
    )
    return [{"code": "unmatched_labels", "detail": detail}]


def ignored_features() -> list[dict[str, str]]:
    detail = (
        "Questions carry `features`, which are not used beside series, horizons or quantiles as advice. "
        "Set context to false to go on without them or, with numbers as advice, panel to false to learn from them."
    )
    return [{"code": "unknown_fields", "detail": detail}]


def bad_advice(task: str, names: Sequence[str], profiles: NDArray[Any], since: int) -> list[dict[str, str]]:
    """One finding for the experts that have given unusable advice after question number ``since``."""
    columns = ((profiles["unusable"] > 0) & (profiles["unusable_at"] > since)).nonzero()[0].tolist()
    if not columns:
        return []
    columns.sort(key=lambda column: -profiles["unusable"][column])
    named = ", ".join(f"{names[column]!r} on {profiles['unusable'][column]}" for column in columns[:MOST_NAMED])
    more = f", and {len(columns) - MOST_NAMED} more experts" if len(columns) > MOST_NAMED else ""
    detail = (
        f"Experts slept on questions where their advice could not be used: {named}{more}. "
        f"Send {ADVICE_RULES[task]}, or null."
    )
    return [{"code": "bad_advice", "detail": detail}]
