"""Imports point one way, between the packages and between the layers of `mixture`."""

import ast
from pathlib import Path

import pytest

import riemgmm

ROOT = Path(riemgmm.__file__).parent
PACKAGES = {
    "manifolds": 1,
    "optimize": 2,
    "mixture": 3,
    "bundle": 3,
    "study": 4,
    "plot": 4,
    "sklearn": 4,
}
LAYERS = [
    "_data",
    "_covariance",
    "_model",
    "_estep",
    "_distribution",
    "_local",
    "_search",
    "_factor",
    "_bayes",
]


def imports(path):
    """The package's own modules that a file loads as it is imported, as lists of names."""
    nodes = [
        node for node in ast.parse(path.read_text("utf-8")).body if isinstance(node, ast.ImportFrom)
    ]
    names = [f"{node.module}.{alias.name}".split(".") for node in nodes for alias in node.names]
    return [name[1:] for name in names if name[0] == "riemgmm"]


def modules(folder):
    files = sorted(folder.rglob("*.py"))
    return pytest.mark.parametrize("path", files, ids=lambda path: str(path.relative_to(ROOT)))


@modules(ROOT)
def test_a_package_uses_only_those_below_it(path):
    own = path.relative_to(ROOT).with_suffix("").parts[0]
    rank = 5 if own == "__init__" else PACKAGES.get(own, 0)
    assert [
        name for name in imports(path) if name[0] != own and PACKAGES.get(name[0], -1) >= rank
    ] == []


@modules(ROOT / "mixture")
def test_a_layer_uses_only_those_below_it(path):
    def rank(name):
        return LAYERS.index(name) if name in LAYERS else len(LAYERS)

    own = rank(path.relative_to(ROOT / "mixture").parts[0])
    assert [name for name in imports(path) if name[0] == "mixture" and rank(name[1]) > own] == []


def test_a_mixture_knows_nothing_of_fitting():
    used = {name[1] for name in imports(ROOT / "mixture" / "_mixture.py") if name[0] == "mixture"}
    assert used <= set(LAYERS[: LAYERS.index("_local")])
