"""The package's imports against what pyproject.toml declares."""

import ast
import pkgutil
import re
import sys
import tomllib
from importlib import import_module
from importlib.metadata import packages_distributions
from pathlib import Path

import hedgerow

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
COME_WITH = {"pydantic_core": "pydantic", "llvmlite": "numba"}  # The second fixes the version of the first.


def canonical(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def test_every_module_imports():
    names = [module.name for module in pkgutil.walk_packages(hedgerow.__path__, "hedgerow.")]
    assert len([import_module(name) for name in names if not name.endswith("__main__")]) > 100


def test_every_library_that_a_module_imports_is_declared_with_a_lower_bound():
    imported = set()
    for file in Path(hedgerow.__file__).parent.rglob("*.py"):
        for statement in ast.parse(file.read_text()).body:
            if isinstance(statement, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in statement.names}
            elif isinstance(statement, ast.ImportFrom):
                imported.add(statement.module.partition(".")[0])
    libraries = {COME_WITH.get(name, name) for name in imported - sys.stdlib_module_names - {"hedgerow"}}
    distributions = packages_distributions()
    declared = {canonical(requirement) for requirement in PROJECT["dependencies"] if ">=" in requirement}
    assert {canonical(distributions[name][0]) for name in libraries} <= declared
