"""Routing from the chosen result, through a worker."""

import pytest

ARMS = {"small": 1, "large": 1}
BEST = {"chat": "small", "maths": "large"}


@pytest.mark.slow
def test_a_worker_learns_which_arm_suits_each_topic_and_keeps_it_through_a_kill(site):
    def ask(ids):
        for id in ids:
            features = {"topic": list(BEST)[id % 2]}
            site.send("questions", {"tenant": "models", "id": id, "advice": ARMS, "features": features})
        site.drain(timeout=300)
        chosen = {int(answer["id"]): answer["prediction"] for answer in site.read("predictions")}
        return {id: chosen[id] == list(BEST.values())[id % 2] for id in ids}

    site.configure('[defaults]\ntask = "choice"\n')
    worker = site.worker().start().ready()
    for start in range(0, 600, 100):
        for id, is_best in ask(range(start, start + 100)).items():
            site.send("labels", {"tenant": "models", "id": id, "reward": int(is_best)})
        site.drain()
    worker.kill()
    worker.start().ready()
    assert sum(ask(range(600, 700)).values()) >= 85
    assert (site.latest()["models"]["rounds"], site.read("rejected")) == (600, [])
