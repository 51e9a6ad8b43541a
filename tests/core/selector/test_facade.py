import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tpuctl.core import DEFERRED_ORDINAL, CoreRequest, Cores, InputError, NotReadyError, OrdinalSelector


class Clock:
    now = 0

    def __call__(self):
        return self.now


@pytest.fixture(params=["in memory", "on the ledger"])
def selector(request, tmp_path):
    """Two groups of two cores, and a clock that the test moves."""
    clock, folder = Clock(), tmp_path / "state" if request.param == "on the ledger" else None
    with closing(OrdinalSelector(2, accelerator_type="v6e-4", state_dir=folder, clock=clock)) as made:
        made.clock = clock
        yield made


def run(selector, key, seconds):
    with selector.select(key) as (ordinal, _):
        selector.clock.now += seconds * 10**9
    return ordinal


def test_round_robin_but_a_key_returns_to_its_group(selector):
    assert [run(selector, None, 1) for _ in range(4)] == [0, 2, 0, 2]
    assert [run(selector, key, 1) for key in ("a", "a", 2**64 - 1, "a", 2**64 - 1)] == [0, 0, 2, 0, 2]


def test_work_goes_where_the_least_is_outstanding(selector):
    run(selector, "slow", 7)
    run(selector, "quick", 1)
    run(selector, "quick", 3)
    assert selector.get_ordinal("slow").ordinal == 0
    assert [selector.get_ordinal("quick").ordinal for _ in range(5)] == [2, 2, 2, 2, 0]


def test_ordinals_as_given_and_bad_arguments(selector):
    assert [selector.get_ordinal(ordinal=ordinal) for ordinal in (1, 1, DEFERRED_ORDINAL)] == [(1, 1), (1, 2), (2, 3)]
    with pytest.raises(InputError, match="does not hold"):
        selector.dequeue(3, 1)
    with pytest.raises(InputError, match="uint64"):
        selector.get_ordinal(2**64)


def test_a_failure_dequeues_and_threads_may_share_it(selector):
    with pytest.raises(KeyError), selector.select():
        raise KeyError
    with ThreadPoolExecutor(8) as threads:
        taken = list(threads.map(lambda _: selector.get_ordinal(), range(40)))
    assert len({request_id for _, request_id in taken}) == 40 and sum(ordinal == 0 for ordinal, _ in taken) == 20


def test_leases_share_the_commands_ledger(tpuctl):
    cores = Cores("v6e-4")
    with cores.lease(CoreRequest(cores_per_replica=4)) as lease:
        assert lease.env["TPU_VISIBLE_CHIPS"] == "0,1,2,3"
        assert cores.status().chips[3].holders[0].pid == os.getpid()
        tpuctl.fails(5, "select-core --no-wait")
        with pytest.raises(NotReadyError):
            cores.preview()
    assert tpuctl("select-core --no-wait").out == "0\n"


def test_one_thread_hands_a_lease_to_another():
    cores = Cores("v6e-1")
    with ThreadPoolExecutor(1) as thread:
        first, is_waiting = cores.acquire(), threading.Event()
        second = thread.submit(cores.acquire, CoreRequest(timeout=600), lambda message: is_waiting.set())
        assert is_waiting.wait(30) and cores.release(first.request_id)
        assert second.result(30).request_id == 2


def test_a_new_key_counts_as_the_mean_of_the_others(selector):
    run(selector, "slow", 5)
    run(selector, "quick", 1)
    assert selector.get_ordinal("new", ordinal=0).ordinal == 0
    assert [selector.get_ordinal("quick").ordinal for _ in range(5)] == [2, 2, 2, 2, 0]
