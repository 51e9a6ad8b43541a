"""The pytest plugin: `--tpu-chips N` gives each process that runs tests a lease of its own.

Without pytest-xdist, that is pytest itself. With it, the controller takes a lease for every worker at once, and keeps
them for the whole run. Each worker then takes the whole of one of those, as `--within-lease` does. So its chips are
held for as long as either of them lives, and the replacement of a crashed worker finds them waiting.

pytest loads this in every run, so nothing else of tpuctl is imported until the flag is seen.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from tpuctl.core.selector.model import Lease

_IS_WORKER = "TPUCTL_PYTEST_WORKER"  # xdist's own variable would also reach a pytest that a test starts
# The controller imports conftest files too, and a framework that started there would open every chip of the host.
_OFF_THE_CHIPS = {"JAX_PLATFORMS": "cpu", "PJRT_DEVICE": "CPU"}
_FLAGS = {"accelerator_type": "--tpu-type", "chips": "--tpu-chips", "timeout": "--tpu-timeout"}
_DEFAULT_SECONDS = 600.0
_WORKER_SECONDS = 30.0  # a worker waits only for the one that it replaces, and its children, to be gone


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tpuctl", "leasing TPU chips")
    group.addoption("--tpu-chips", type=int, metavar="N", help="Lease N chips for each process that runs tests.")
    group.addoption(
        "--tpu-timeout",
        metavar="DURATION",
        type=_duration,
        default=_DEFAULT_SECONDS,
        help="How long to wait for chips that other jobs hold, such as 90s, 2h or never. The default is 10m.",
    )
    group.addoption("--tpu-type", metavar="TYPE", help="Describe the host, where it has no chips to detect.")


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Iterator[None]:
    """The first hook that sees the options. As the outermost wrapper, it runs before output is captured."""
    options = early_config.known_args_namespace
    if options.tpu_chips is not None and not (options.help or options.version):
        run = _Run(options)
        early_config.add_cleanup(run.end)
        early_config.pluginmanager.register(run, "tpuctl-run")
        run.begin()
    yield


class _Run:
    """One pytest process that was given the flag. Its options give its part, unless a conftest alters them."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._is_worker = os.environ.pop(_IS_WORKER, None) is not None
        self._held = ExitStack()  # the leases, and a lease's variables
        self._off_the_chips = ExitStack()
        self._for_workers: Sequence[Lease] = ()
        self._has_own_lease = False

    def begin(self) -> None:
        option = vars(self._options).get  # xdist may not be installed
        asks_for_workers = option("numprocesses") or (option("tx") and (option("dist") != "no" or option("distload")))
        if asks_for_workers and not (self._is_worker or option("collectonly") or option("usepdb")):
            self._off_the_chips.enter_context(_variables(_OFF_THE_CHIPS))
        else:
            self._take_own_lease()

    def end(self) -> None:
        self._off_the_chips.close()
        self._held.close()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        if not (self._has_own_lease or session.config.pluginmanager.has_plugin("dsession")):
            self._take_own_lease()

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_xdist_auto_num_workers(self, config: pytest.Config) -> int | None:
        """As many as there is room for, as soon as there is room for one."""
        if self._is_worker or config.getoption("collectonly"):
            return None
        stated = os.environ.get("PYTEST_XDIST_AUTO_NUM_WORKERS", "")
        limits = (config.getoption("maxprocesses"), stated.isdecimal() and int(stated), sys.maxsize - 1)
        self._for_workers = self._take(range(1, min(filter(None, limits)) + 1))
        return len(self._for_workers)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, specs: Sequence[Any]) -> None:
        """xdist starts a replacement from the crashed worker's own spec, and so with the same variables."""
        from tpuctl.core.hardware.runtime_vars import LEASE_LEDGER, LEASE_REQUEST

        if not all(spec.popen and not spec.via for spec in specs):
            raise pytest.UsageError("--tpu-chips leases this host's chips, so every worker must be a local one.")
        if len(self._for_workers) != len(specs):
            self._for_workers = self._take(range(len(specs), len(specs) + 1))
        self._off_the_chips.close()  # or the workers would inherit that
        for spec, lease in zip(specs, self._for_workers, strict=True):
            spec.env |= {_IS_WORKER: "1", **{name: lease.env[name] for name in (LEASE_REQUEST, LEASE_LEDGER)}}

    def _take_own_lease(self) -> None:
        self._off_the_chips.close()
        (lease,) = self._take(range(1, 2))
        self._held.enter_context(_variables(lease.env))
        self._has_own_lease = True

    def _take(self, count: range) -> list[Lease]:
        """In place of any that this process has. They are parts of the lease that it runs in, if there is one."""
        from tpuctl.core.base.messages import listening
        from tpuctl.core.selector.leasing import leased
        from tpuctl.core.selector.model import CoreRequest
        from tpuctl.core.selector.nesting import ledger_of_job, runs_in_a_lease
        from tpuctl.core.selector.pool import Pool

        self._held.close()
        self._has_own_lease = False
        with _in_pytests_words(workers=count.start):
            pool = Pool(self._options.tpu_type, ledger_of_job(os.environ))
            request = CoreRequest(
                chips=self._options.tpu_chips,
                within_lease=self._is_worker or runs_in_a_lease(pool),
                timeout=_WORKER_SECONDS if self._is_worker else self._options.tpu_timeout,
                label=f"pytest {os.environ['PYTEST_XDIST_WORKER']}" if self._is_worker else "pytest",
            )
            with listening(waiting=_say):
                return self._held.enter_context(leased(pool, request, count))


def _duration(text: str) -> float:
    from tpuctl.core.base.arguments import timeout_seconds

    try:
        return timeout_seconds(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not never, or a duration such as 90s, 15m or 2h") from None


@contextmanager
def _in_pytests_words(workers: int) -> Iterator[None]:
    from tpuctl.core.base.errors import PlacementError, TpuctlError
    from tpuctl.core.base.messages import warnings_to
    from tpuctl.render.flags import with_flags
    from tpuctl.render.text import printable

    def worded(message: str) -> str:
        return with_flags(message, _FLAGS, "pytest")

    try:
        with warnings_to(lambda message: _say(f"warning: {worded(message)}")):
            yield
    except TpuctlError as error:
        cause, hint = worded(str(error)), worded(error.hint)
        if isinstance(error, PlacementError) and workers > 1:
            cause, hint = f"{workers} workers each need a lease, but {cause}", "Use -n auto, or ask for fewer."
        raise pytest.UsageError(printable(f"--tpu-chips: {cause}. {hint}")) from None


def _say(message: str) -> None:
    from tpuctl.render.text import printable

    print(f"tpuctl: {printable(message)}", file=sys.stderr, flush=True)


@contextmanager
def _variables(values: Mapping[str, str | None]) -> Iterator[None]:
    """Set them for the block. None means unset."""

    def apply(wanted: Mapping[str, str | None]) -> None:
        for name, value in wanted.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    before = {name: os.environ.get(name) for name in values}
    apply(values)
    try:
        yield
    finally:
        apply(before)
