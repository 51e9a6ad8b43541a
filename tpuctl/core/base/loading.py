"""Loading by name, so that a table can list commands, formats or strategies without importing them."""

import importlib
from typing import Any


def load(name: str) -> Any:
    """The object at "package.module:attribute", or the module. `pkgutil.resolve_name` would slow every start.

    >>> load("math:inf"), load("math").inf
    (inf, inf)
    """
    path, _, attribute = name.partition(":")
    module = importlib.import_module(path)
    return getattr(module, attribute) if attribute else module
