"""The scales of the charts, over spans of time and of value that a browser test cannot wait for."""

import pytest

from hedgerow.web.dashboard.charts import Axis, Line, line_chart
from hedgerow.web.dashboard.experts import since
from hedgerow.web.dashboard.parts import flattened
from hedgerow.web.dashboard.subject import Subject
from hedgerow.web.dashboard.timeline import Timeline

HOUR = 3_600_000


def timeline(hours, marks=(), **place):
    points = [
        {"task": "number", "time": hour * HOUR, "rounds": 10 * (at + 1), "period": 0} for at, hour in enumerate(hours)
    ]
    return Timeline(Subject(points[-1], {}, {}, points, marks, place))


def test_a_steady_history_follows_the_clock_and_a_burst_follows_the_labels():
    assert timeline([0, 1, 2, 3, 4]).axis.ticks is None
    burst = timeline([0, 0, 0, 0, 9]).axis
    assert burst.places == [0, 0.25, 0.5, 0.75, 1]
    assert [text for _, text in burst.ticks] == ["10", "20", "30", "40", "50"]


def test_a_span_keeps_the_latest_points_and_the_marks_among_them():
    marks = [{"what": "configure", "time": hour * HOUR, "rounds": 10 * hour + 10, "period": 0} for hour in (5, 94)]
    day = timeline(range(101), marks, span="24h")
    assert [point["time"] for point in day.points] == [hour * HOUR for hour in range(76, 101)]
    assert day.axis.marks == [(0.75, "settings")]
    assert len(timeline(range(101), marks, span="1h").points) == 101  # Two points are too few to offer.


@pytest.mark.parametrize(
    "values",
    [[0, 0], [5, 5], [-3, -3], [1e-320, 3e-320], [1e-200, 3e-200], [-1e300, 1e300], [0.881, 0.903], [1e9, 1.03e9]],
)
def test_a_scale_holds_its_values_and_its_levels_differ(values):
    chart = line_chart("", Axis("", [0, 0.5, 1], [], []), [Line("a", "own", [*values, None])])
    assert all(0 <= height <= 1 for height in chart.series[0].heights[:2])
    assert chart.series[0].heights[2] is None
    assert 2 <= len({text for _, text in chart.levels}) == len(chart.levels) <= 7


@pytest.mark.parametrize(
    ("leaders", "said"),
    [
        ("aaa", " It has led since at least 0, for 20 labels."),
        ("bbaa", " It has led since about 2, for 10 labels, and took over from b."),
        ("abba", " It has led since some time after 2, for at most 10 labels, and took over from b."),
    ],
)
def test_the_time_of_a_lead_claims_no_more_than_the_points_show(leaders, said):
    fields = {"task": "number", "period": 0, "regret": 0}
    points = [fields | {"time": at, "rounds": 10 * at, "weights": {it: 1}} for at, it in enumerate(leaders)]
    parts = flattened(since(Subject(points[-1], {}, {"experts": []}, points, [], {}), "a"))
    texts = (it if isinstance(it, str) else it.attributes.get("data-time", *it.children[:1]) for it in parts)
    assert "".join(map(str, texts)) == said
