"""What a model can see of its tenant's health: the counts that kernels keep, and the findings drawn from them."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from hedgerow.jit import Words, fields, inner
from hedgerow.learners.draws import scramble
from hedgerow.learners.medians import extremes
from hedgerow.model.layout import CLASS_BITS, LEDGER, NUMBER, PLAN, profiles_of

LEAST_STREAK = 10  # equal labels, if they are all that there have been
LATER_STREAK = 5000  # and if other values came before them
LEAST_UNLABELLED = 30  # questions, before a learner is told that its labels are one-sided
RARE = 3 / 8  # a chance, which is half of the least share of a majority
ONE = 0x3FF << 52  # the bits of 1.0
FADE, LEAST_UNMATCHED = 0.99, 5.0  # so about 5 of the last 100 labels
LONG_MISS = 200  # labels in a row, which tell where there are too many classes for the Bloom filter
LONG_SILENCE = 100  # questions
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
def has_majority(ledger: Any) -> bool:
    """Whether about three labels in four have one value, and most questions have none."""
    return 2 * ledger.margin > ledger.rounds and ledger.questions > 2 * ledger.rounds


@inner
def note_chance(ledger: Any, chance: float) -> None:
    """Count a question whose boldest expert gives this chance to the label of the majority."""
    ledger.chances, ledger.polled = ledger.chances + chance, ledger.polled + 1


@inner
def note_numbers(state: Words, advice: Words) -> None:
    """``note_chance`` for advice on a label of 0 or 1. Advice outside that range is no chance, and proves nothing."""
    ledger = fields(state, LEDGER)
    if has_majority(ledger):
        low, high = extremes(advice)
        note_chance(ledger, 1.0 if not 0 <= low <= high <= 1 else high if ledger.majority else 1 - low)


@inner
def is_lopsided(plan: Words, state: Words) -> bool:
    """Whether the labels mostly have a value that all the experts take for rare, so that they cannot be a fair sample.

    It holds where only fraud gets a label, but for the odd dispute that is won.
    """
    ledger = fields(state, LEDGER)
    is_rare = ledger.polled >= LEAST_UNLABELLED and ledger.chances < RARE * ledger.polled
    return has_majority(ledger) and is_rare and not fields(plan, PLAN).has_default_label


@inner
def note_label(plan: Words, state: Words, bits: int) -> bool:
    """Count a label that is about to be learned, and return ``Round.one_sided``."""
    ledger, lopsided = fields(state, LEDGER), is_lopsided(plan, state)
    if not ledger.margin and bits != ledger.majority:
        ledger.majority, ledger.chances, ledger.polled = bits, 0.0, 0
    ledger.margin += 1 if bits == ledger.majority else -1
    if fields(plan, PLAN).task == NUMBER and bits != 0 and bits != ONE:
        ledger.margin = 0
    same = bits == ledger.last_label
    ledger.streak_start = ledger.streak_start if same or not ledger.rounds else ledger.questions
    ledger.last_label, ledger.streak = bits, ledger.streak + 1 if same else 1
    most_unlabelled = ledger.questions - ledger.streak >= max(ledger.streak + 1, LEAST_UNLABELLED)
    return lopsided or (ledger.streak > ledger.rounds and most_unlabelled and not fields(plan, PLAN).has_default_label)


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


def one_sided_labels(ledger: Any, lopsided: bool) -> list[dict[str, str]]:
    streak, questions = int(ledger["streak"]), int(ledger["questions"] - ledger["streak_start"])
    if streak >= (LEAST_STREAK if streak >= ledger["rounds"] else LATER_STREAK) and 2 * streak < questions:
        seen = f"The last {streak} labels all have one value, and most of the last {questions} questions have none."
    elif lopsided and ledger["rounds"] >= LEAST_STREAK:
        seen = "Most labels have a value that every expert takes for rare, and most questions have no label."
    else:
        return []
    fix = "If silence means the other outcome, set default_label to it; otherwise send the missing labels."
    return [{"code": "one_sided_labels", "detail": f"{seen} {fix}"}]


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


def silent_experts(
    awaited: Sequence[str], names: Sequence[str], ledger: Any, profiles: NDArray[Any]
) -> list[dict[str, str]]:
    """One finding for those of the setting ``experts`` that have long said nothing, or never anything."""
    spoke_at = profiles["advised_at"].clip(ledger["all_advised_at"]).clip(profiles["unusable_at"]).tolist()
    last, since = dict(zip(names, spoke_at, strict=True)), ledger["questions"] - LONG_SILENCE
    if not (silent := [name for name in awaited if last.get(name, 0) <= since]):
        return []
    detail = (
        f"The last {LONG_SILENCE} questions had no advice from {', '.join(map(repr, silent[:MOST_NAMED]))}, for which "
        "the setting experts waits up to advice_wait. Check the spelling and the sender, or retire the expert."
    )
    return [{"code": "bad_advice", "detail": detail}]
