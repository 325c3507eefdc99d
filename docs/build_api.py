"""Write docs/api.md from the docstrings: `python docs/build_api.py`."""

import importlib
import inspect
from functools import cached_property
from pathlib import Path

MODULES = ["", ".sklearn", ".manifolds", ".optimize", ".bundle", ".study", ".plot"]
PAGE = Path(__file__).with_name("api.md")


def signature(function):
    """Names, and defaults that are plain values."""
    shown = []
    for parameter in inspect.signature(function).parameters.values():
        plain = isinstance(parameter.default, int | float | str | range | None)
        default = parameter.default if plain or parameter.default is parameter.empty else ...
        if parameter.name != "self" and not parameter.name.startswith("_"):
            shown.append(parameter.replace(annotation=parameter.empty, default=default))
    return str(inspect.Signature(shown)).replace("Ellipsis", "…")


def members(cls):
    """One bullet for each public method and property of the class, or of the estimators' base."""
    bases = [base for base in cls.__mro__[1:] if base.__module__ == "riemgmm.sklearn._base"]
    found = {name: member for each in [*bases, cls] for name, member in vars(each).items()}
    for name, member in found.items():
        is_property = isinstance(member, property | cached_property)
        function = getattr(member, "__func__", member)
        ours = is_property or (inspect.isfunction(function) and "riemgmm" in function.__module__)
        if not name.startswith("_") and ours and member.__doc__:
            call = "" if is_property else signature(getattr(cls, name))
            yield f"- `{name}{call}`: {' '.join(member.__doc__.split())}"


def entry(name, thing):
    is_class = inspect.isclass(thing)
    if not is_class and not inspect.isfunction(thing):
        return []
    built_here = not is_class or not issubclass(thing, str | Warning)
    lines = [f"### {name}", f"`{name}{signature(thing)}`" if built_here else ""]
    return [*lines, inspect.getdoc(thing), "\n".join(members(thing)) if is_class else ""]


def page():
    parts = ["# API reference", "Generated from the docstrings by `python docs/build_api.py`."]
    for suffix in MODULES:
        module = importlib.import_module(f"riemgmm{suffix}")
        parts += [f"## {module.__name__}", inspect.getdoc(module)]
        for name in module.__all__:
            parts += entry(name, getattr(module, name))
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
