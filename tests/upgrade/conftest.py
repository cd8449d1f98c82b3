"""The last release whose state has format 1, installed from this repository's history."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from uv import find_uv_bin

from tests.support.programs import run

COMMIT = "9790024"
ROOT = Path(__file__).parents[2]


class Release(NamedTuple):
    source: Path
    python: Path


@pytest.fixture(scope="session")
def release():
    """It has an environment of its own, which stays in the user's cache folder with the kernels that it compiles."""
    if run("git", "cat-file", "-e", COMMIT, cwd=ROOT, check=False).returncode:
        pytest.skip(f"this checkout's history lacks the commit {COMMIT}: run `git fetch --unshallow`")
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / f"hedgerow/release-{COMMIT}"
    home.mkdir(parents=True, exist_ok=True)
    source, python = home / "source", home / "venv/bin/python"
    with (home / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (home / "installed").exists() or not python.exists():
            run("git", "archive", "--output", home / "source.zip", COMMIT, cwd=ROOT)
            shutil.unpack_archive(home / "source.zip", source)
            uv = find_uv_bin()
            subprocess.run([uv, "venv", "--quiet", "--clear", "--python", sys.executable, home / "venv"], check=True)
            pinned = ["--constraints", source / "constraints.txt"]
            subprocess.run([uv, "pip", "install", "--quiet", "--python", python, *pinned, source], check=True)
            (home / "installed").touch()
    return Release(source, python)
