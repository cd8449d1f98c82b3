"""Gets settings ready to run, in background threads, so that compiling one tenant's learner holds up no other."""

import threading
from concurrent.futures import Future, wait
from contextlib import suppress

from hedgerow.engine import feeds
from hedgerow.errors import CompilingError
from hedgerow.events.config import Limits
from hedgerow.events.settings import TenantSettings
from hedgerow.jit import NotLoadedError, loaded_kernels_only
from hedgerow.model.model import Model
from hedgerow.model.plan import Plan, plan_for

PATIENCE = 0.02  # seconds to wait for a new job, as most find their kernels loaded already
MOST_JOBS, MOST_RUNNING = 256, 16

# Compiled code belongs to the process, so its engines share these.
_jobs: dict[str, Future[Plan | None]] = {}
_ready: set[tuple[str, str | None]] = set()  # the learners and tasks that have been prepared before


def prepare(settings: TenantSettings, limits: Limits, block: bool) -> Plan | None:
    """The compiled plan of these settings, or None for paging. Raises ``InputError`` to refuse them.

    Without ``block`` it raises ``CompilingError`` rather than wait for long.
    """
    if (settings.learner, settings.task) in _ready and settings.hypotheses is None:
        with suppress(NotLoadedError), loaded_kernels_only():
            plan = plan_for(settings)
            _ = plan.words
            return plan
    text = settings.model_dump_json(exclude_none=True)
    if text not in _jobs:
        if block:
            return _compile(settings, limits)
        wait([_start(text, settings, limits)], PATIENCE)
    job = _jobs[text]
    if not (block or job.done()):
        raise CompilingError(f"the learner {settings.learner} is being compiled; try again in a few seconds", job)
    if job.exception():  # What it lacked may have come by the next time.
        del _jobs[text]
    return job.result()


def _start(text: str, settings: TenantSettings, limits: Limits) -> Future[Plan | None]:
    running = [job for job in _jobs.values() if not job.done()]
    if len(running) >= MOST_RUNNING:
        raise CompilingError("other tenants' learners are being compiled; try again in a few seconds", running[0])
    if len(_jobs) >= MOST_JOBS:
        del _jobs[next(old for old, job in _jobs.items() if job.done())]
    job = _jobs[text] = Future()

    def run() -> None:
        try:
            job.set_result(_compile(settings, limits))
        except Exception as error:
            job.set_exception(error)

    threading.Thread(target=run, name="compiler", daemon=True).start()  # Nothing waits for it at exit.
    return job


def _compile(settings: TenantSettings, limits: Limits) -> Plan | None:
    if settings.task == "paging":
        feeds.warm_up(settings)
        return None
    plan = plan_for(settings)
    Model.new(plan, limits).warm_up()
    _ready.add((settings.learner, settings.task))
    return plan
