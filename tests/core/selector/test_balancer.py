"""The ordinal selector in memory, against the one on a ledger."""

from unittest import mock

import pytest
from hypothesis import given, settings, strategies

from tests.support.leases import quick_folder
from tests.support.sysfs import add_chips
from tpuctl.core import DEFERRED_ORDINAL, InputError, NotReadyError, OrdinalSelector, Settings, TpuctlError
from tpuctl.core.base.limits import MAX_LEDGER_ENTRIES

KEYS = strategies.sampled_from([None, "a", "a", "b", 7, "7", (2, 3), b"c"])
ORDINALS = strategies.sampled_from([DEFERRED_ORDINAL] * 20 + list(range(9)))
# Ask, let time pass, and perhaps end some request: a live one, one that has ended, or one that never was.
STEPS = strategies.tuples(KEYS, ORDINALS, strategies.sampled_from([0, 1, 5, 40]), strategies.integers(-20, 30))


def outcome(call, *arguments):
    try:
        return call(*arguments)
    except TpuctlError as error:
        return type(error), str(error)


@settings(max_examples=30)
@given(
    host=strategies.sampled_from([("v6e-8", None), ("v6e-8", "1,2,3,4,5,7"), ("v3-8", None), ("v6e-4", None)]),
    cores=strategies.integers(1, 3),
    steps=strategies.lists(STEPS, min_size=25, max_size=40),
)
def test_it_chooses_as_the_ledgers_does(host, cores, steps):
    now, (kind, visible) = [0], host
    options = {"accelerator_type": kind, "clock": lambda: now[0]}
    with (
        quick_folder() as folder,
        mock.patch("tpuctl.core.selector.balancer.MAX_LEDGER_KEYS", 4),  # so that keys are forgotten while in flight
        mock.patch("tpuctl.core.selector.ledger.transaction.MAX_LEDGER_KEYS", 4),
    ):
        options["settings"] = Settings(environ={"HOME": folder, "TPUCTL_SYSROOT": folder, "TPU_VISIBLE_CHIPS": visible})
        ours, ledgers = OrdinalSelector(cores, **options), OrdinalSelector(cores, state_dir=folder, **options)
        taken = [(0, 1000)]
        for key, ordinal, elapsed, to_end in steps:
            selection = outcome(ours.get_ordinal, key, ordinal)
            assert selection == outcome(ledgers.get_ordinal, key, ordinal)
            taken += [selection] if hasattr(selection, "request_id") else []
            now[0] += elapsed
            if to_end >= 0:
                ended = taken[to_end % len(taken)]
                assert outcome(ours.dequeue, *ended) == outcome(ledgers.dequeue, *ended)
        for selection in taken[1:]:
            ledgers.dequeue(*selection)


def test_it_is_an_error_to_use_it_after_closing():
    selector = OrdinalSelector(accelerator_type="v6e-4")
    with selector.select() as selection:
        selector.close()
    for call in (selector.get_ordinal, lambda: selector.dequeue(*selection)):
        with pytest.raises(InputError, match="closed"):
            call()


def test_requests_that_are_never_ended_meet_a_limit():
    selector = OrdinalSelector(accelerator_type="v6e-4")
    taken = [selector.get_ordinal(key) for key in range(MAX_LEDGER_ENTRIES)]
    with pytest.raises(NotReadyError, match="limit"):
        selector.get_ordinal()
    selector.dequeue(*taken[6])
    assert selector.get_ordinal().ordinal == 2


def test_a_server_in_a_lease_keeps_to_its_chips(tpuctl):
    add_chips(tpuctl.folder / "sysroot", "0x006f", range(4))
    lease = tpuctl("select-core --chips 2 --ordinal 2 -o json").json
    selector = OrdinalSelector(settings=Settings(environ=tpuctl.env | lease["env"]))
    assert [selector.get_ordinal().ordinal for _ in range(4)] == [2, 3, 2, 3]
