"""The lock file and the source's imports agree with `pyproject.toml`."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = [
    ROOT / each for each in PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
]
LOCK = (ROOT / "deploy/constraints.txt").read_text()


def declared(*extras):
    project = PYPROJECT["project"]
    lines = [line for extra in extras for line in project["optional-dependencies"][extra]]
    requirements = map(Requirement, project["dependencies"] + lines)
    return [each for each in requirements if each.name != project["name"]]


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (each.name.split(".")[0] for each in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.split(".")[0]


@pytest.mark.parametrize("python", ["3.11", "3.12"])
def test_the_lock_pins_every_dependency_within_its_bounds(python):
    environment = {"python_version": python, "python_full_version": f"{python}.9"}
    pins = [Requirement(line) for line in LOCK.splitlines() if not line.startswith("#")]
    locked = {
        canonicalize_name(pin.name): str(pin.specifier).removeprefix("==")
        for pin in pins
        if not pin.marker or pin.marker.evaluate(environment)
    }

    unmet = [
        str(each)
        for each in declared("pandas", "s3", "slides", "test", "lint")
        if (version := locked.get(canonicalize_name(each.name))) is None
        or version not in each.specifier
    ]

    assert not unmet, "Renew deploy/constraints.txt, as docs/contributing.md describes."


def test_the_lock_names_no_package_index():
    assert "://" not in LOCK


def test_every_package_that_the_source_imports_is_declared():
    names = {
        canonicalize_name(each.name) for each in declared("pandas", "s3", "slides", "training")
    }
    modules = {name for top in PACKAGES for path in top.rglob("*.py") for name in imported(path)}
    providers = packages_distributions()

    undeclared = [
        module
        for module in modules - sys.stdlib_module_names - {each.name for each in PACKAGES}
        if names.isdisjoint(map(canonicalize_name, providers.get(module, [module])))
    ]

    assert not undeclared, "Add them to pyproject.toml."
