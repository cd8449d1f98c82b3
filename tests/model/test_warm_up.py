"""After ``warm_up``, nothing that the engine asks of a model waits for the compiler, which another thread may hold."""

import subprocess
import sys

PROGRAM = """
from numba.core.compiler_lock import global_compiler_lock

from hedgerow.events.config import Limits
from hedgerow.events.inputs import Question
from hedgerow.events.settings import TenantSettings
from hedgerow.model.model import Model
from hedgerow.model.plan import plan_for

USES = [
    ({}, {"advice": {"a": 1, "b": "unusable"}}),
    ({"task": "classes"}, {"advice": {"a": "x", "b": {"x": 0.5, "y": 0.5}}}),
    ({"learner": "perceptron"}, {"features": {"a": 1}}),
]
limits, plans = Limits(), [plan_for(TenantSettings(**settings)) for settings, _ in USES]
assert not any(plan.compiled for plan in plans)
for plan in plans:
    Model.new(plan, limits).warm_up()
assert all(plan.compiled for plan in plans)

global_compiler_lock.acquire = None  # To take the lock now fails.
for plan, (_, given) in zip(plans, USES):
    model = Model.new(plan, limits)
    model.pack(Question(tenant="t", id="q", **given), limits)
    model = Model.load(plan, model.schema(), model.state).copy()
    model.report()
    if not model.by_features:
        model.ledger["questions"] = 1
        model.retire(["b"])
        assert not model.reconfigured(plan_for(TenantSettings(learner="boa", task=plan.task)), limits).plan.compiled
for learner in ("particle-cluster", "halving", "exp3"):
    Model.new(plan_for(TenantSettings(learner=learner)), limits)
"""


def test_a_warm_model_never_takes_the_compilers_lock():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)
