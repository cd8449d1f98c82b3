"""A verdict in sentences, and as JSON."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from hedgerow.display.comparisons import ENOUGH_ROUNDS, Comparison
from hedgerow.display.names import shortened
from hedgerow.display.numbers import count, counted, listed, percent
from hedgerow.replay.verdicts import periods as p
from hedgerow.replay.verdicts.judging import Verdict
from hedgerow.replay.verdicts.scores import Stretch
from hedgerow.reports import Advice

_TONES = {"learner": "good", "tie": "", "undecided": ""}
DOMINANT = 0.5  # of the loss over all tenants, from which one of them is named


class Tally(NamedTuple):
    """How the overall leader did in each tenant, by the tenant's own verdict."""

    tenants: int
    against_mean: Counter[str | None]
    against_best: Counter[str | None]
    largest: tuple[str, float]  # the tenant with the most loss, and its share of all


def tally(overall: Verdict, by_tenant: Mapping[str, Sequence[Stretch]]) -> Tally:
    """``by_tenant`` has the stretches of the overall leader."""
    mean, best, largest = Counter[str | None](), Counter[str | None](), (0.0, "")
    for tenant, stretches in by_tenant.items():
        if own := [it for it in stretches if it.scoring == overall.scoring]:
            judged = own[-1].periods.traced >= ENOUGH_ROUNDS and own[-1].periods.limit > 1
            baselines = Verdict({overall.leader: own[-1]}).baselines if judged else {}
            mean[baselines["plain_mean"].outcome if "plain_mean" in baselines else None] += 1
            best[baselines["best_expert"].outcome if "best_expert" in baselines else None] += 1
            largest = max(largest, (sum(it.periods.sums[:, p.OWN, p.LOSS].sum() for it in own), tenant))
    total = overall.periods.sums[:, p.OWN, p.LOSS].sum() if overall.measure.relative else 0
    return Tally(mean.total(), mean, best, (largest[1], float(largest[0] / total) if total else 0.0))


def loss_title(verdict: Verdict) -> str:
    """Such as "pinball loss at 0.9"."""
    measure, levels = verdict.measure, verdict.scoring.levels
    at = f" at {levels[0]:g}" if len(levels) == 1 else f" over {len(levels)} quantiles" if levels else ""
    return measure.title if measure.as_share else measure.noun + at


def advice(verdict: Verdict, cautions: Sequence[str] = (), tenants: Tally | None = None) -> Advice:
    reasons = [_sentence(verdict, name, it) for name, it in verdict.baselines.items()]
    reasons += [_sentence(verdict, "learner", it) for it in verdict.against_learners[:1]]
    reasons += _by_tenant(verdict, tenants) if tenants else []
    tone = "warn" if cautions else _TONES.get(verdict.decision, "warn")
    return Advice(headline(verdict), reasons, [*cautions, *_limits(verdict)], tone)


def headline(verdict: Verdict) -> str:
    leader, decision = verdict.leader, verdict.decision
    if decision == "undecided":
        return _why_undecided(verdict)
    if decision == "learner":
        return f"Deploy {leader}" + (
            f", though it is a tie with {listed(tied)}." if (tied := verdict.tied[1:]) else "."
        )
    if decision == "tie":
        usual = (verdict.baselines.get("logging_policy") or verdict.baselines["plain_mean"]).rival
        who = f"{leader}, the best learner here," if verdict.learners[1:] else leader
        return f"It is a tie: {who} is not clearly better than {usual}."
    if decision == "best_expert":
        return f"Deploy {_best(verdict)} alone if you expect it to stay the best, and otherwise {_fallback(verdict)}."
    return f"Keep {verdict.deploy}: it does better than {'every learner' if verdict.learners[1:] else leader}."


def _best(verdict: Verdict) -> str:
    return shortened(verdict.experts, 40)[verdict.best_expert or ""]


def _fallback(verdict: Verdict) -> str:
    """What to deploy without hindsight."""
    ahead = [it.rival for name, it in verdict.baselines.items() if name != "best_expert" and it.outcome == "worse"]
    return ahead[0] if ahead else verdict.leader


def _why_undecided(verdict: Verdict) -> str:
    own = verdict.score(p.OWN)
    if not verdict.rounds:
        why = "the labels give no propensity" if verdict.scoring.task == "choice" else "no label has any weight"
    elif verdict.rounds < ENOUGH_ROUNDS:
        why = f"{counted(verdict.rounds, 'label')} {'is' if verdict.rounds == 1 else 'are'} too few"
    elif not (verdict.periods.experts or verdict.learners[1:]):
        why = f"there is no expert or other learner to compare {verdict.leader} with"
    elif own.mean_loss is None:
        why = f"the log could never take some of {verdict.leader}'s choices, or its propensities are wrong"
    elif own.samples < ENOUGH_ROUNDS:
        cause = "the log seldom took its choices" if verdict.is_estimated else "a few have most of the weight"
        why = f"{count(verdict.rounds)} labels tell as much about {verdict.leader} as {count(own.samples)}, as {cause}"
    elif verdict.periods.limit == 1:
        why = "the file has too many tenants to judge each, so name this one with --chart"
    else:
        why = "the losses are too uneven for an interval"
    return f"No verdict: {why}."


def _sentence(verdict: Verdict, kind: str, comparison: Comparison) -> str:
    rival = comparison.rival
    if kind == "best_expert":
        rival = f"{_best(verdict)}, the best single expert {'over all tenants' if verdict.overall else 'in hindsight'}"
    if comparison.rounds < verdict.rounds:
        rival += f", on the {counted(comparison.rounds, 'label')} that both answered"
    return f"{verdict.leader} has {comparison.sentence(rival)}"


def _by_tenant(verdict: Verdict, tenants: Tally) -> list[str]:
    lines = []
    for counts, rival in (
        (tenants.against_mean, verdict.mean_name),
        (tenants.against_best, "each one's own best expert"),
    ):
        if counts.total() > counts[None]:
            parts = [f"{word} in {count(counts[key])}" for key, word in _OUTCOMES.items() if counts[key]]
            lines.append(f"Tenant by tenant, against {rival}: {', '.join(parts)}.")
    if (share := tenants.largest[1]) > max(DOMINANT, 2.5 / tenants.tenants):
        lines.append(f"The tenant {tenants.largest[0]} has {percent(share)} of all the loss, so it decides the totals.")
    return lines


_OUTCOMES = {"better": "better", "tie": "a tie", "worse": "worse", None: "not judged"}


def _limits(verdict: Verdict) -> list[str]:
    notes = []
    if verdict.is_estimated:
        notes.append("These are estimates, from the logged actions and their propensities.")
    if verdict.decision != "undecided" and verdict.by_time is None and verdict.has_dates:
        notes.append("The labels fall on very few dates, so the intervals do not show how other dates might differ.")
    return notes


def as_json(verdict: Verdict, said: Advice) -> dict[str, Any]:
    gains: dict[str, Any] = {name: _gain(it) for name, it in verdict.baselines.items()}
    if verdict.against_learners:
        gains["next_learner"] = _gain(verdict.against_learners[0])
    return {
        "text": said.text,
        "decision": verdict.decision,
        "deploy": verdict.deploy,
        "learners": verdict.tied,
        "rounds": verdict.rounds,
        "gains": gains,
    }


def _gain(comparison: Comparison) -> dict[str, Any]:
    low, high = (0.0 - end for end in comparison.interval[::-1]) if comparison.interval else (None, None)
    return {
        "over": comparison.rival,
        "gain": 0.0 - comparison.excess,
        "low": low,
        "high": high,
        "relative": comparison.share is not None,
        "outcome": comparison.outcome,
        "rounds": comparison.rounds,
    }
