import base64
import json
from itertools import pairwise

from hedgerow.runtime.recent import CHARTED, PER_TENANT, POINTS, REJECTIONS, RecentRecords, Rejections


def record(rounds, experts=2, time=None):
    shares = {f"expert-{n}": n for n in range(experts)}
    fields = {"learner": "hedge", "best_expert": "expert-0", "weights": shares, "expert_losses": shares}
    return fields | {"rounds": rounds, "time": rounds if time is None else time}


def add(history, tenant, *given, **named):
    history.add(tenant, json.dumps(record(*given, **named)).encode())


def test_a_long_history_keeps_its_span_evenly():
    history = RecentRecords()
    for rounds in range(5000):
        add(history, b"acme", rounds)
    *points, last = (point["rounds"] for point in history.of(b"acme", record(5000)))
    assert POINTS // 2 <= len(points) <= POINTS
    assert (points[0], last) == (0, 5000)
    assert len({later - earlier for earlier, later in pairwise(points)}) == 1


def test_a_reset_starts_the_history_afresh():
    history = RecentRecords()
    for time, rounds in enumerate((5, 9)):
        add(history, b"acme", rounds, time=time)
    assert len(history.of(b"acme", record(0, time=2))) == 1
    add(history, b"acme", 1, time=3)
    assert [point["rounds"] for point in history.of(b"acme", record(10))] == [1, 10]


def test_many_tenants_fit_the_budget_and_a_watched_one_keeps_its_detail():
    history, tenants = RecentRecords(budget=100_000), [b"%d" % n for n in range(200)]
    history.of(b"7", record(0))
    for rounds in range(50):
        for tenant in tenants:
            add(history, tenant, rounds)
    lengths = [len(history.of(tenant, record(50))) - 1 for tenant in tenants]
    assert lengths[7] == 50
    assert sum(lengths) * len(json.dumps(record(0))) <= 100_000


def test_a_point_keeps_the_most_trusted_experts_and_the_best():
    history = RecentRecords()
    add(history, b"acme", 1, experts=1000)
    for point in history.of(b"acme", record(2, experts=1000)):
        assert list(point["weights"].values()) == [0, *range(1000 - CHARTED, 1000)]


def rejection(tenant, size=3):
    original = base64.b64encode(bytes(size)).decode()
    return tenant.encode(), json.dumps({"tenant": tenant, "original": original, "truncated": False}).encode()


def test_a_flood_of_rejections_hides_nobody_elses():
    rejections = Rejections()
    rejections.add([rejection("quiet", size=100_000), *[rejection("flood")] * 2 * REJECTIONS])
    *floods, quiet = rejections.latest(10**6, lambda _: True)
    assert (len(floods), quiet["tenant"], quiet["truncated"]) == (PER_TENANT, "quiet", True)
    assert base64.b64decode(quiet["original"]) == bytes(768)


def test_rejections_are_bounded_across_tenants():
    rejections = Rejections()
    rejections.add([rejection(str(n)) for n in range(2 * REJECTIONS)])
    assert len(rejections.latest(10**6, lambda _: True)) == REJECTIONS
