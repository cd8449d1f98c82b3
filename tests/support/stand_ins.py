"""Programs that check a command of the docs without carrying it out, for those that a test cannot run.

They come first on ``PATH`` while a page is followed. Each uses the real program's own parser where there is one, and
none reaches a Docker engine, a cluster or the network.
"""

import argparse
import os
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import click

ROOT = Path(__file__).parents[2]
LONG_RUNNING = r"(benchmarks/|-m benchmarks\.|-m tests\.)"  # the arguments of `python` that are only checked


def install(scratch):
    """Write the programs, and return their folder."""
    from tests.support.programs import need

    folder, python = scratch / "bin", shlex.quote(sys.executable)
    folder.mkdir(exist_ok=True)
    tools = shlex.quote(f"{Path(need('helm')).parent}{os.pathsep}{os.environ['PATH']}")
    for name in PROGRAMS:
        real = f'[[ "$*" =~ ^{LONG_RUNNING.replace(" ", "[ ]")} ]] || exec {python} "$@"\n' if name == "python" else ""
        check = f'PATH={tools} exec {python} -P {shlex.quote(__file__)} {name} "$@"\n'
        (folder / name).write_text(f"#!/usr/bin/env bash\n{real}{check}")
        (folder / name).chmod(0o755)
    return folder


def _quietly(*command):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def docker(verb, *arguments):
    if verb == "compose":
        _quietly("docker-compose", "config")
        _quietly("docker-compose", *arguments, "--help")
        return
    parser = argparse.ArgumentParser("docker")
    build = parser.add_subparsers().add_parser("build")
    build.add_argument("context", type=Path)
    build.add_argument("--file", "-f", type=Path, default="Dockerfile")
    for option in ("--tag", "-t", "--platform", "--build-arg"):
        build.add_argument(option)
    given = parser.parse_args([verb, *arguments])
    assert given.file.is_file() and given.context.is_dir(), "there is no such Dockerfile or folder"


def kubectl(*arguments):
    _quietly("kubectl", *arguments, "--help")


def helm(verb, *arguments):
    if verb in ("install", "upgrade", "template"):
        _quietly("helm", "template", *(word for word in arguments if word not in ("--install", "--reuse-values")))
    _quietly("helm", verb, *arguments, "--help")


def pip(*arguments):
    _quietly(sys.executable, "-m", "pip", *arguments, "--help")
    for folder, extras in re.findall(r"(?:^| )(\.[^ \[]*)(?:\[(.*?)\])?", " ".join(arguments)):
        project = tomllib.loads(Path(folder, "pyproject.toml").read_text())["project"]
        assert set(filter(None, extras.split(","))) <= set(project["optional-dependencies"]), "there is no such extra"


def python(*arguments):
    """Run a program as far as its option parser. A name in capitals stands for a folder, and [--this] is given."""
    as_module = arguments[0] == "-m"
    name, *words = (word.strip("[]") for word in arguments[as_module:])
    path = Path(f"{name.replace('.', '/')}.py" if as_module else name)
    for word in filter(re.compile("[A-Z]{3,}").fullmatch, words):
        Path(word).mkdir(exist_ok=True)
    has_parser = bool(re.search(r"(?m)^import (argparse|click)", path.read_text()))
    assert has_parser or not any(word.startswith("-") for word in words), f"{path} has no options"
    parse = argparse.ArgumentParser.parse_args
    argparse.ArgumentParser.parse_args = lambda *given: (parse(*given), sys.exit(0))
    click.Command.invoke = lambda *_: sys.exit(0)
    sys.argv, sys.path[:0] = [str(path), *words], [str(Path.cwd() if as_module else path.parent)]
    (runpy.run_module if as_module else runpy.run_path)(name, run_name="__main__" if has_parser else "checked")


PROGRAMS = {program.__name__: program for program in (docker, kubectl, helm, pip, python)}

if __name__ == "__main__":
    PROGRAMS[sys.argv[1]](*sys.argv[2:])
