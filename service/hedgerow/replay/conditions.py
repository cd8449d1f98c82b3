"""How a backtest was run: its data, when labels landed, and each learner's settings."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from hedgerow.display.measures import TASKS
from hedgerow.display.numbers import counted, duration, listed
from hedgerow.events.settings import TenantSettings
from hedgerow.model.plan import Plan
from hedgerow.replay.backtest import Backtest
from hedgerow.replay.clock import FOREVER
from hedgerow.replay.outcomes import Finding
from hedgerow.replay.table_source import TableSource
from hedgerow.replay.trial import Trial
from hedgerow.replay.verdicts.judging import DATES
from hedgerow.replay.verdicts.words import loss_title
from hedgerow.reports import Facts

WAITS = ("label_timeout", "label_hold", "advice_wait")
DAY = 86_400_000
LONGEST = 80  # characters of a setting's value
SHOWN = 3  # sets of settings for each learner


def conditions(backtest: Backtest, findings: list[Finding], data: str) -> Facts:
    """``findings`` are those that the report opens with, and ``data`` counts the tenants and their questions."""
    first, verdicts, rejected = backtest.trials[0], [it.verdict for it in findings], backtest.rejections.reasons.total()
    facts = {"Data": data + f", {counted(rejected, 'rejected line')}" * bool(rejected)}
    stretches = first.scores.overall.values()
    if dated := any(it.has_dates for it in verdicts):
        times = [time for it in stretches for time in it.periods.times.ravel().tolist() if time and time in DATES]
        facts["Dates"] = _dates(min(times), max(times))
    if verdicts:
        losses = {
            it.scoring.task: [loss_title(each) for each in verdicts if each.scoring.task == it.scoring.task]
            for it in verdicts
        }
        tasks = (f"{TASKS[task].capitalize()}, scored by {listed([*dict.fromkeys(it)])}" for task, it in losses.items())
        facts |= {"Task": ". ".join(tasks), "Delay": _delay(backtest, dated)}
    if warm := sum(map(bool, first.starts.values())):
        whose = f" for {counted(warm, 'tenant')}" * (len(first.starts) > 1)
        facts["Start"] = f"An exported state{whose}. The losses and the charts cover only this file"
    alike = defaultdict(list)
    for trial in backtest.trials:
        alike[_settings(trial, backtest.source.paced_delay is not None)].append(trial.contender.name or "")
    for settings, names in alike.items():
        facts |= {f"Settings of {listed(names)}" if any(names) else "Settings": settings} if settings else {}
    return Facts(facts)


def _dates(first: int, last: int) -> str:
    """
    >>> _dates(0, 10**10), _dates(0, 3_600_000)
    ('1970-01-01 to 1970-04-26', '1970-01-01 00:00 to 1970-01-01 01:00 UTC')
    """
    start, end = (datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=time) for time in (first, last))
    is_brief = end - start < timedelta(days=7) and (first % DAY or last % DAY)
    ends = dict.fromkeys(it.strftime("%Y-%m-%d %H:%M" if is_brief else "%Y-%m-%d") for it in (start, end))
    return " to ".join(ends) + " UTC" * bool(is_brief)


def _delay(backtest: Backtest, dated: bool) -> str:
    source, seconds = backtest.source, backtest.mean_delay()
    later = f", on average {duration(seconds)} later" if seconds >= 1 and dated else ""
    if source.delay:
        return f"Each label lands {counted(source.delay, 'question')} after its own (--delay {source.delay}){later}"
    if {"target_time", "horizon"} & set(source.echoed):
        return f"Each truth lands after its forecast, when it would have been known{later}"
    if not isinstance(source, TableSource) or (seconds and source.paced_delay is None):
        return f"Each label lands after its question as it does in the file{later}"
    return "None: each label lands right after its question. If yours come later, give --delay or a label_time column"


def _settings(trial: Trial, paced: bool) -> str:
    """Those that differ from the defaults, for each group of tenants."""
    plans = dict.fromkeys(it.plan for stretches in trial.scores.by_tenant.values() for it in stretches[-1:])
    texts = list(dict.fromkeys(_described(plan, trial.contender.given.get("learner"), paced) for plan in plans))
    return "; or ".join(texts[:SHOWN]) + f"; and {len(texts) - SHOWN:,} more" * (len(texts) > SHOWN)


def _described(plan: Plan, asked: str | None, paced: bool) -> str:
    """The waits that a backtest sets for itself are left out."""
    usual, settings = TenantSettings().model_dump(mode="json"), plan.settings.model_dump(mode="json")
    shown: dict[str, Any] = {"learner": plan.settings.learner}
    shown |= {"loss": plan.loss} if plan.task in ("number", "classes") else {}
    shown |= {name: value for name, value in settings.items() if name != "loss" and value != usual.get(name)}
    shown |= plan.setup.parameters.model_dump(mode="json", exclude_none=True)
    if shown["learner"] == asked:
        del shown["learner"]
    if plan.settings.default_label is not None:
        shown["label_timeout"] = plan.settings.label_timeout
    for name in (*WAITS, "dedupe_window"):
        if name in shown:
            seconds = shown.pop(name)
            shown |= {name: duration(seconds)} if 0 < seconds < FOREVER and not paced else {}
    return ", ".join(f"{name}={_written(value)}" for name, value in shown.items()) or "the defaults"


def _written(value: Any) -> str:
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode().removesuffix(".0")
    return text if len(text) <= LONGEST else f"{text[:LONGEST]}…"
