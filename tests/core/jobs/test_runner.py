"""What every runner must do. A new one adds a fixture to TARGETS, which gives a function that opens a runner."""

from contextlib import ExitStack, closing

import pytest

from tests.support.command import wait_until
from tests.support.kubernetes.plain import plain_job, running
from tpuctl.core import JobRequest, TpuQuery, WorkerError
from tpuctl.core.backends.registry import BACKENDS
from tpuctl.core.jobs.runner import STDERR, STDOUT, JobPlan, Reading
from tpuctl.core.usecases.resolve import Resolution

TARGETS = {
    "ssh.runner:over_ssh": "over_ssh",
    "backends.gke.run.shells:in_pods": pytest.param("in_pods", marks=pytest.mark.lab),
}
UP_UNTIL_STOPPED = "echo up; exec sleep 300"


@pytest.fixture
def over_ssh(tpuctl, pod):
    """A target of two workers, and how many of its processes are a `sleep 300`."""
    return lambda: Resolution(TpuQuery(names="train"), tpuctl.settings()).runner(None), lambda: pod.count("sleep 300")


@pytest.fixture
def in_pods(tpuctl, cluster):
    manifest = plain_job(cluster, "trap exit TERM; echo up; sleep 600 & wait", pods=2)
    manifest["spec"]["template"]["metadata"] = {"annotations": {"cloud.google.com/gke-tpu-slice-topology": "2x4"}}
    cluster.create(manifest), running(cluster, 2)
    query = TpuQuery(names="job/train")
    return lambda: Resolution(query, tpuctl.settings()).runner(None), lambda: cluster.count("sleep 300")


@pytest.fixture(params=TARGETS.values())
def target(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def new_runner(target):
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(target[0]()))


@pytest.fixture
def sleepers(target):
    return target[1]


def submit(runner, line, setup=None, **options):
    request = JobRequest(command=["bash", "-c", line], grace=0.2, **options)
    plan = runner.prepare(JobPlan(request, setup))
    runner.jobs(request.workers, needs_all=True)
    return runner.submit(plan)


def detached(runner, line, **options):
    read(watch := submit(runner, line, detach=True, **options))
    watch.close()
    return watch.job


def watching(runner, job, role="follow", **reading):
    runner.jobs()
    return runner.watch(job, role, Reading(**reading))


def read(watch):
    """What each rank and stream had, and the cursor after it."""
    found, cursor = {}, {}
    while not watch.is_read:
        for each in watch.read():
            cursor[each.rank, each.stream] = each.position
            found[each.rank, each.stream] = found.get((each.rank, each.stream), b"") + each.content
    return found, cursor


def endings(results):
    return [(each.rank, each.outcome, each.status) for each in results]


def test_each_registered_runner_is_here():
    assert set(TARGETS) == {backend.runner for backend in BACKENDS.values()}


def test_preparing_needs_no_tpu_and_sends_nothing(tpuctl, cloud, new_runner):
    code = tpuctl.write("code/a.py", "").parent
    runner = new_runner()
    assert list(runner.prepare(JobPlan(JobRequest(command=["true"], sync=code))).files) == ["a.py"]
    assert cloud.seen == [] and runner.submitted().workers == ()


@pytest.mark.parametrize("detach", [False, True])
def test_each_rank_gets_its_variables_and_has_its_own_output_and_status(new_runner, detach):
    runner = new_runner()
    line = "echo $TPUCTL_RANK/$TPUCTL_WORKERS $TPUCTL_JOB; echo $A >&2; exit $TPUCTL_RANK"
    watch = (
        watching(runner, detached(runner, line, env={"A": "$b"})) if detach else submit(runner, line, env={"A": "$b"})
    )
    output, job = read(watch)[0], watch.job
    assert [output[rank, STDOUT].decode() for rank in (0, 1)] == [f"0/2 {job.id}\n", f"1/2 {job.id}\n"]
    assert output[0, STDERR] == output[1, STDERR] == b"$b\n" and runner.worker_count() == job.workers == 2
    assert endings(watch.ranks()) == [(0, "succeeded", 0), (1, "failed", 1)]


def test_only_the_chosen_ranks_run(new_runner):
    watch = submit(new_runner(), "echo $TPUCTL_RANK", workers=[1])
    assert read(watch)[0] == {(1, STDOUT): b"1\n"} and endings(watch.ranks()) == [(1, "succeeded", 0)]


def test_a_setup_that_fails_on_one_rank_starts_the_job_on_none(new_runner, sleepers):
    runner = new_runner()
    with pytest.raises(WorkerError, match="the setup"):
        submit(runner, UP_UNTIL_STOPPED, "exit $TPUCTL_RANK", keep_going=True)
    result = runner.submitted()
    assert (result.job, result.first_failed.rank, sleepers()) == (None, 1, 0)


def test_the_status_is_true_with_no_follower_and_from_another_client(new_runner):
    first = new_runner()
    earlier, job = detached(first, "true"), detached(first, "[ $TPUCTL_RANK = 1 ] && exit 3; exec sleep 300")
    first.close()
    other = new_runner()
    assert list(other.jobs()) == [earlier, job]
    wait_until(lambda: endings(other.jobs()[job]) == [(0, "running", None), (1, "failed", 3)])
    other.mark_seen([earlier])
    assert list(other.jobs(only_news=True)) == [job] and not other.has_client(job)


def test_a_cursor_goes_on_from_its_byte_in_another_client(new_runner, sleepers):
    line = "trap 'printf é2; printf b >&2; exit' TERM; printf 1; printf aaa >&2; sleep 300 & wait"
    first = new_runner()
    job = detached(first, line, workers=[0])
    wait_until(sleepers)
    before, cursor = read(watching(first, job, "read"))
    assert (
        before == {(0, STDOUT): b"1", (0, STDERR): b"aaa"} and read(watching(first, job, "read", after=cursor))[0] == {}
    )
    first.jobs(), first.cancel(job, "cancelled")
    assert read(watching(new_runner(), job, after=cursor))[0] == {(0, STDOUT): "é2".encode(), (0, STDERR): b"b"}


@pytest.mark.parametrize(("manner", "detach"), [("gracefully", False), ("gracefully", True), ("spare-saving", False)])
def test_stopping_while_reading_may_be_repeated(new_runner, sleepers, manner, detach):
    runner = new_runner()
    watch = watching(runner, detached(runner, UP_UNTIL_STOPPED)) if detach else submit(runner, UP_UNTIL_STOPPED)
    while sleepers() < 2:
        watch.read()
    watch.stop(manner), watch.stop(manner)
    read(watch), watch.close(), runner.jobs()
    assert endings(runner.cancel(watch.job, "cancelled")) == [(0, "stopped", 143), (1, "stopped", 143)]
    assert sleepers() == 0


def test_cancelling_leaves_the_ranks_that_have_ended(new_runner, sleepers):
    runner = new_runner()
    job = detached(runner, "[ $TPUCTL_RANK = 1 ] || exec sleep 300")
    wait_until(lambda: sleepers() and runner.jobs()[job][1].outcome == "succeeded")
    runner.cancel(job, "stopped")
    assert [each.outcome for each in new_runner().jobs()[job]] == ["stopped", "succeeded"] and sleepers() == 0


def test_closing_stops_nothing(new_runner, sleepers):
    runner = new_runner()
    watch = submit(runner, UP_UNTIL_STOPPED)
    while sleepers() < 2:
        watch.read()
    runner.close()
    other = new_runner()
    assert endings(other.jobs()[watch.job]) == [(0, "running", None), (1, "running", None)]
    assert not other.has_client(watch.job) and sleepers() == 2
