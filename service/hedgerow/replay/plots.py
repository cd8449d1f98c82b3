"""A tenant's charts. They cover the file alone, and are drawn on the file's dates if it has any."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

import numpy as np

from hedgerow.display.names import colours
from hedgerow.jit import Words
from hedgerow.replay.curves import Point
from hedgerow.replay.outcomes import Outcome, Run
from hedgerow.replay.verdicts import periods as p
from hedgerow.replay.verdicts.judging import ALWAYS, LOGGER, Verdict
from hedgerow.replay.verdicts.scores import Stretch, change_between
from hedgerow.reports import Axis, Chart, Line, Palette, line_chart, share_chart
from hedgerow.reports.charts import GREY, INK

STEPS = 24  # of a chart of mean losses
STEP_ROUNDS = 15  # the least in each
_GAINED = {"mean reward": "Reward gained", "mean reciprocal rank": "Reciprocal rank gained", "mean cost": "Cost saved"}

Measured = Callable[[Words, Words], tuple[Words, Words]]  # from the periods' places and a column's sums, to a line


def expert_colours(outcome: Outcome, points: Sequence[Point], palette: Palette) -> dict[str, str]:
    """For the best experts, and those that have had the most weight."""
    importance: dict[str, float] = {}
    for point in points:
        for name, weight in point.weights.items():
            importance[name] = importance.get(name, 0.0) + weight / len(points)
    importance |= {it.verdict.best_expert: np.inf for it in outcome.findings if it.verdict.best_expert is not None}
    return {name: palette(("expert", name)) for name in colours(importance)}


class Plots:
    """``verdicts`` has one for each loss that is to be charted, and ``points`` the curve of each learner."""

    def __init__(
        self, outcome: Outcome, verdicts: Sequence[Verdict], points: Mapping[str, Sequence[Point]], palette: Palette
    ) -> None:
        self._outcome, self._verdicts, self._points = outcome, verdicts, points
        self.experts = expert_colours(outcome, [it for curve in points.values() for it in curve], palette)
        self._learners = {name: palette(("learner", name)) if at else INK for at, name in enumerate(outcome.runs)}
        self._dated = any(it.has_dates and it.by_time is not None for it in verdicts)

    def charts(self) -> list[Chart]:
        charts = [chart for verdict in self._verdicts for chart in self._of_losses(verdict)]
        charts += [self._of_weights(run) for run in self._outcome.runs.values()]
        charts += [self._of_regret(run) for run in self._outcome.runs.values()]
        return [chart for chart in charts if chart]

    def _of_losses(self, verdict: Verdict) -> list[Chart | None]:
        measure, best, runs = verdict.measure, verdict.best_expert, [self._outcome.runs[it] for it in verdict.learners]
        step = max(sum(it.periods.traced for it in runs[0].stretches) / STEPS, STEP_ROUNDS)

        def means(x: Words, sums: Words) -> tuple[Words, Words]:
            steps = min(max(int(sums[:, p.ROUNDS].sum() / step), 2), len(x))
            ends = np.linspace(0, len(x), steps + 1).round().astype(int)
            totals = np.add.reduceat(sums, ends[:-1])
            return x[ends[1:] - 1], measure.value(totals[:, p.LOSS] / totals[:, p.WEIGHT])

        def lead(x: Words, sums: Words) -> tuple[Words, Words]:
            total = sums.cumsum(axis=0)
            saved = total[:, p.LOSS] / total[:, p.WEIGHT] - total[:, p.OWN_LOSS] / total[:, p.OWN_WEIGHT]
            return x, saved * (total[:, p.ROUNDS] if verdict.is_estimated else total[:, p.WEIGHT])

        def own(column: int | str, measured: Measured) -> list[Line]:
            return [self._line(_title(it), self._learners[it.name], it, verdict, column, measured) for it in runs]

        rivals: list[tuple[str, str, int | str]] = [(verdict.mean_name, GREY, p.MEAN)] * bool(verdict.against_mean())
        rivals = [(LOGGER, GREY, p.LOGGER)] if verdict.is_estimated else rivals
        rivals += [(best, self.experts.get(best, GREY), best)] if best is not None else []
        sleeps = best is not None and verdict.experts[best].rounds < ALWAYS * verdict.rounds
        lines = [
            self._line(name, colour, runs[0], verdict, at, means)._replace(dashed=True)
            for name, colour, at in (rivals[:-1] if sleeps else rivals)  # A sleeper's means are on other labels.
        ]
        title, axis = f"{measure.title[0].upper()}{measure.title[1:]}, period by period", self._axis(runs[0])
        caption = f"{'Lower' if measure.top is None else 'Higher'} is better."
        charts = [_drawn(title, axis, own(p.OWN, means) + lines, caption, measure.as_share)]
        saved = _GAINED.get(measure.noun) or f"{measure.noun[0].upper()}{measure.noun[1:]} saved"
        for name, _, column in rivals:
            who = f"the best expert, {name}" if isinstance(column, str) else name
            caption = f"{saved} so far{', as estimated' * verdict.is_estimated}. Higher is better."
            charts.append(_drawn(f"Lead over {who}", axis, own(column, lead), caption))
        return charts

    def _line(self, name: str, colour: str, run: Run, verdict: Verdict, column: int | str, measured: Measured) -> Line:
        """Over each of the run's stretches that has the verdict's loss, with a gap between them."""
        xs, ys = [np.empty(0)], [np.empty(0)]
        for stretch in run.stretches:
            periods = stretch.periods
            known = isinstance(column, int) or column in periods.experts
            if stretch.scoring == verdict.scoring and len(periods.sums) and known:
                at = column if isinstance(column, int) else p.EXPERTS + periods.experts.index(column)
                places = self._places(stretch)
                starts = np.flatnonzero(np.r_[True, places[1:] != places[:-1]])
                with np.errstate(invalid="ignore", divide="ignore"):
                    x, y = measured(places[starts], np.add.reduceat(periods.sums[:, at], starts))
                xs += [x, x[-1:]]
                ys += [y, np.array([np.nan])]
        return Line(name, colour, np.concatenate(xs), np.concatenate(ys))

    def _places(self, stretch: Stretch) -> Words:
        """Where each period ends. A time of 0 is that of rounds that came before any date."""
        if self._dated:
            return np.where(stretch.periods.times[:, 1] == 0, np.nan, stretch.periods.times[:, 1])
        return stretch.before + stretch.periods.sums[:, p.OWN, p.ROUNDS].cumsum()

    def _axis(self, run: Run) -> Axis:
        places = [self._places(it) for it in run.stretches]
        ends = zip(places, pairwise(run.stretches), strict=False)
        breaks = {at[-1]: change_between(*pair) for at, pair in ends if len(at) and np.isfinite(at[-1])}
        covers = [place for place in np.concatenate([[], *places]).tolist() if np.isfinite(place)]
        return Axis("", "dates", breaks, covers) if self._dated else Axis("labels learned", "counts", breaks, covers)

    def _curve(self, run: Run) -> dict[float, Point]:
        """The last point at each place."""
        points = self._points.get(run.name, ())
        return {place: it for it in points if (place := it.time if self._dated else it.labels)}

    def _of_weights(self, run: Run) -> Chart | None:
        curve = dict(sorted(self._curve(run).items()))
        if len(curve) < 2 or run.record["regret"] is None or all(len(it.weights) < 2 for it in curve.values()):
            return None
        x, weights = list(curve), [point.weights for point in curve.values()]
        layers = [Line(name, colour, x, [it.get(name, 0) for it in weights]) for name, colour in self.experts.items()]
        if others := {name for it in weights for name in it} - self.experts.keys():
            rest = [sum(weight for name, weight in it.items() if name in others) for it in weights]
            layers.append(Line(f"{len(others):,} more", GREY, x, rest))
        return share_chart(f"Whom {_title(run)} trusts", self._axis(run), layers, "Each expert's share of the weight.")

    def _of_regret(self, run: Run) -> Chart | None:
        if not run.is_whole or run.record["bound"] is None or run.record.get("estimated"):
            return None
        curve = self._curve(run)
        regret, bound = (np.array([getattr(it, name) for it in curve.values()], float) for name in ("regret", "bound"))
        lines = [Line("regret", self._learners[run.name], list(curve), regret)]
        lines.append(Line("bound", "var(--bad)", list(curve), bound, dashed=True))
        caption = "The bound holds on any data, and includes the cost of late labels."
        return _drawn(f"Regret of {run.name} against its bound", self._axis(run), lines, caption)


def _title(run: Run) -> str:
    """A line that runs across a change of learner has the name of each."""
    learners = list(dict.fromkeys(it.plan.settings.learner for it in run.stretches))
    return " → ".join(learners) if len(learners) > 1 else run.name


def _drawn(title: str, axis: Axis, lines: Sequence[Line], caption: str, shares: bool = False) -> Chart | None:
    """None unless some line has two points."""
    shown = [it for it in lines if np.isfinite(np.asarray(it.x, float) + np.asarray(it.y, float)).sum() > 1]
    return line_chart(title, axis, shown, caption, shares) if shown else None
