"""The library's `run`, `logs`, `cancel`, `create`, `delete` and `doctor`: values come back, and nothing is printed."""

import json
import pickle
import sys
from collections.abc import Mapping

import pytest

import tpuctl.core as library
from tests.core.test_public_names import parts
from tests.support.cloud import ZONE
from tests.support.command import wait_until
from tests.support.generated import recipe
from tpuctl.core import JobRequest, TpuQuery, TpuSpec

TRAIN, SPEC = TpuQuery(names="train"), TpuSpec(accelerator_type="v5p-8", metadata={"token": "a-long-secret"})
FULL_NAME = f"projects/demo/locations/{ZONE}/queuedResources/train"


@pytest.fixture(autouse=True)
def prints_nothing(capfd):
    yield
    assert capfd.readouterr() == ("", "")


@pytest.fixture
def service(pod, service):
    return service.place_on(pod)


def bash(line, **options):
    return JobRequest(command=["bash", "-c", line], grace=0.2, **options)


def public(result):
    """The result, once it is known to be frozen, and made of public types."""
    assert {result, pickle.loads(pickle.dumps(result))} == {result}
    kinds = {type(part) for part in parts(result) if not isinstance(part, Mapping)}
    assert all(getattr(library, kind.__name__) is kind for kind in kinds if kind.__module__.startswith("tpuctl"))
    return result


def test_run_returns_each_ranks_end_and_tells_a_listener_of_each_line(tpuctl, pod):
    heard = []
    with library.listening(output=lambda *message: heard.append(message)):
        result = public(library.run(bash("echo $TPUCTL_RANK; echo e >&2", show=[1]), TRAIN, tpuctl.settings()))
    assert [each[:1] + each[3:7] for each in result.workers] == [
        (n, "succeeded", 0, b"%d\n" % n, b"e\n") for n in (0, 1)
    ]
    assert sorted(heard) == [(1, 1, b"1\n"), (1, 2, b"e\n")] and result.job.workers == 2 and not result.first_failed


def test_a_failure_has_the_result_so_far(tpuctl, pod):
    with pytest.raises(library.WorkerError) as caught:
        library.run(bash("[ $TPUCTL_RANK = 0 ] && exec sleep 300; echo boom >&2; exit 3"), TRAIN, tpuctl.settings())
    result = public(caught.value.result)
    assert [each.outcome for each in result.workers] == ["stopped", "failed"]
    assert (result.first_failed.status, result.first_failed.stderr, pod.count("sleep 300")) == (3, b"boom\n", 0)


def test_a_listeners_own_error_leaves_the_job(tpuctl, pod):
    with pytest.raises(ZeroDivisionError), library.listening(output=lambda *_: 1 / 0):
        library.run(bash("echo up; exec sleep 300"), TRAIN, tpuctl.settings())
    (listed,) = map(public, library.list_jobs(TRAIN, tpuctl.settings()))
    assert (listed.state, listed.ended, listed.job.command[0]) == ("running", None, "bash")


def test_a_detached_job_is_read_diagnosed_and_cancelled(tpuctl, pod):
    settings = tpuctl.settings()
    job = public(library.run(bash("echo up; exec sleep 300", detach=True), TRAIN, settings)).job
    wait_until(lambda: pod.count("sleep 300") == 2)
    so_far = public(library.logs(TRAIN, settings, workers=[1]))
    assert (so_far.job, [(each.rank, each.outcome, each.stdout) for each in so_far.workers]) == (
        job,
        [(1, "running", b"up\n")],
    )
    diagnosis = public(library.doctor(TRAIN, settings, python=sys.executable))
    assert [(each.running_jobs, each.facts.usable_chips) for each in diagnosis.workers] == [((job,), 4)] * 2
    ended = public(library.cancel(TRAIN, settings, job=job.id))
    assert [each.outcome for each in ended.workers] == ["cancelled"] * 2 and pod.count("sleep 300") == 0
    with pytest.raises(library.WorkerError, match="was cancelled"):
        library.logs(TRAIN, settings, follow=True)


def test_create_and_delete(tpuctl, service):
    settings, query, shown = tpuctl.settings(), TpuQuery(names="train", wait=True), []
    (request,) = public(library.create(query, SPEC, settings, dry_run=True)).requests
    assert (request.method, request.name) == ("POST", FULL_NAME) and "a-long-secret" not in json.dumps(request)
    assert service.writes == [] and public(library.create(query, SPEC, settings))[:2] == (FULL_NAME, "ACTIVE")
    assert [each.method for each in public(library.delete(TRAIN, settings, dry_run=True)).requests] == ["DELETE"]
    assert library.delete(TRAIN, settings, confirm=shown.append).deleted == () and len(service.writes) == 1
    assert public(library.delete(TRAIN, settings)).deleted == shown[0] and shown[0][0].name == FULL_NAME
    assert service.states() == {} and library.delete(TpuQuery(), settings, dead=True).deleted == ()


def test_one_that_is_no_longer_dead_is_not_said_to_be_deleted(tpuctl, service):
    service.add("train", queued=False)
    service.preempt(node := service.find("train"))
    result = library.delete(TpuQuery(), tpuctl.settings(), dead=True, confirm=lambda _: service.revive(node) or True)
    assert result.deleted == () and list(service.states().values()) == ["READY"]


def test_a_run_that_creates_says_what_is_left(tpuctl, service):
    result = public(library.run(bash("true", create=SPEC), TRAIN, tpuctl.settings()))
    assert [each[:2] for each in result.left] == [(FULL_NAME, "ACTIVE")] and result.workers[0].status == 0


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda: library.delete(TpuQuery()), "either names or `dead=True`"),
        (lambda: library.delete(TRAIN, dead=True), "either names or `dead=True`"),
        (lambda: library.delete(TpuQuery(source="gke"), dead=True), "source='gke'"),
        (lambda: library.delete(TpuQuery(names="a", from_file="a.json")), "`from_file`"),
        (lambda: JobRequest(command="python train.py"), "`command` should be a sequence"),
        (lambda: JobRequest(command=["a\0b"]), "`command"),
        (lambda: JobRequest(command=["x"], env={"A": b"a-long-secret"}), "`env"),
        (lambda: JobRequest(command=["x"], workers=[]), "at least one rank"),
        (lambda: JobRequest(command=["x"], grace=float("nan")), "`grace`"),
        (lambda: JobRequest(command=["x"], retries=-1, create=SPEC), "`retries`"),
        (lambda: library.run(JobRequest(command=["x"], workers=[-1]), TpuQuery(names="grpc://a")), "no rank -1"),
        (lambda: TpuSpec(tags="web"), "`tags` should be a sequence"),
    ],
)
def test_mistakes(call, said):
    with pytest.raises(library.InputError) as caught:
        call()
    assert said in str(caught.value) and "a-long-secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("heading", "printed"),
    [("Running jobs", "0 succeeded 0\n1 succeeded 1\n"), ("Creating and deleting", f"{FULL_NAME} ACTIVE\n")],
)
def test_the_manuals_recipes_run(tpuctl, pod, request, heading, printed):
    service = heading.startswith("Creating") and request.getfixturevalue("service")
    result = tpuctl.program(sys.executable, "-c", recipe("reference/library.md", heading))
    assert (result.out, result.err) == (printed, "") and not (service and service.states())
