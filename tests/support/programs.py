"""Programs that tests drive. `.ci/tools` installs them."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

_INSTALLED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hedgerow/tools/bin"


def need(*names):
    """The path of the first of these programs that is there. With none the test skips, or fails under `CI=true`."""
    for name in names:
        if path := shutil.which(name, path=_INSTALLED) or shutil.which(name):
            return path
    reason = f"{names[0]} is not installed: put it on PATH, or run .ci/tools"
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def run(program, *arguments, check=True, **options):
    """Run a program to its end. Unless `check` is off it must succeed, and a failure shows what it printed."""
    done = subprocess.run([need(program), *map(str, arguments)], capture_output=True, text=True, **options)
    assert not check or done.returncode == 0, f"{program} {arguments} failed:\n{done.stdout}\n{done.stderr}"
    return done
