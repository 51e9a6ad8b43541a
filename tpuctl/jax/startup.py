"""Acting once a program has imported JAX, and not before: it may first set variables that JAX reads only then.

`tpuctl run --place` puts this file on a worker's PYTHONPATH as sitecustomize.py, with the package in lib/ beside it.
Every Python of the job then imports it, so it needs only the standard library of 3.7, and does little until JAX comes.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # typing is slow to import
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType


class AfterImport:
    """Finds one module as the other finders would, and acts once it has been run."""

    def __init__(self, name: str, act: Callable[[], None]) -> None:
        self._name = name
        self._act = act

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != self._name:
            return None
        finders = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec and spec.loader:
            run = spec.loader.exec_module

            def run_and_act(module: ModuleType) -> None:
                run(module)
                self._act()

            vars(spec.loader)["exec_module"] = run_and_act
        return spec


def _place() -> None:
    """Our copy outranks one that the environment has, so that all the workers place alike."""
    import atexit
    from contextlib import suppress

    library = os.path.join(os.path.dirname(__file__), "lib")
    sys.path.insert(0, library)
    try:
        import tpuctl.jax
        from tpuctl.jax.log import start_log

        if "tpuctl.jax.runner" not in sys.modules:  # which installs with options of its own
            tpuctl.jax.install()
            atexit.register(_after_a_good_end, start_log().say_if_unused)
    except Exception as error:
        raise RuntimeError("tpuctl run --place needs Python 3.10, JAX 0.6.2, and no older tpuctl in use") from error
    finally:
        sys.path.remove(library)
    with suppress(KeyError, OSError):
        open(os.environ["TPUCTL_PLACED"], "a").close()


def _after_a_good_end(act: Callable[[], None]) -> None:
    """Of the program itself, and not of a helper such as a data loader's."""
    import multiprocessing

    if not (hasattr(sys, "last_value") or multiprocessing.parent_process()):
        act()


def _run_the_hidden_one() -> None:
    """The environment may have a sitecustomize of its own, as Debian's Python does."""
    import importlib.machinery
    import importlib.util

    others = [each for each in sys.path if each != os.path.dirname(__file__)]
    spec = importlib.machinery.PathFinder.find_spec(__name__, others)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, AfterImport("jax", _place))
    _run_the_hidden_one()
