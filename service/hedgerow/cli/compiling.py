"""What commands do when a kernel turns out not to be in the cache."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from numba.core import config, event


def on_first_compile(action: Callable[[], object]) -> AbstractContextManager[object]:
    actions = [action]

    class Listener(event.Listener):
        def on_start(self, _: object) -> None:
            if actions:
                actions.pop()()

        def on_end(self, _: object) -> None:
            pass

    return event.install_listener("numba:compile", Listener())


@contextmanager
def second_compiler() -> Iterator[None]:
    """While this process compiles a learner, another puts the engine's kernels in the cache. Nothing waits for it."""

    def start() -> None:
        if config.NUMBA_DEFAULT_NUM_THREADS > 1:
            command, nothing = [sys.executable, "-P", "-m", "hedgerow.engine.warming"], subprocess.DEVNULL
            helper = stack.enter_context(subprocess.Popen(command, stdin=nothing, stdout=nothing, stderr=nothing))
            stack.callback(helper.kill)

    with ExitStack() as stack, on_first_compile(start):
        yield
