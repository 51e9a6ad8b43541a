import gc
import os
import signal
from contextlib import ExitStack, closing

import pytest
from hypothesis import settings

from tests.support.cloud import FakeCloud, pointing_at
from tests.support.command import ROOT, Command, isolated_environment
from tests.support.compute import FakeCompute
from tests.support.compute_service import ComputeService
from tests.support.forks import ForkServer
from tests.support.kubernetes.fake.cluster import FakeCluster
from tests.support.kubernetes.lab_cluster import LabCluster
from tests.support.kubernetes.replay import Replay, write_recorded
from tests.support.kubernetes.submitting import Submitting
from tests.support.network import Authority, Proxy
from tests.support.relay import Relay
from tests.support.sandbox.sandbox import Sandbox
from tests.support.tpu_service import TpuService
from tests.support.workers import FakeWorkers, why_no_workers

REQUIRE_SSHD = bool(os.environ.get("REQUIRE_SSHD"))  # read before a test's own variables hide it
LAB_DIR = os.environ.get("LAB_DIR")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_configure():
    """A shell ignores SIGINT in a background command, and nohup SIGHUP. Every process under test would inherit that."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)  # a handler is not inherited


def pytest_itemcollected(item):
    uses_cluster = "cluster" in getattr(item, "fixturenames", ()) and not item.get_closest_marker("fake_only")
    if uses_cluster or ROOT / "tests/lab" in item.path.parents:
        item.add_marker("lab")


def pytest_collection_finish():
    """Or the garbage collector walks every module and test again and again."""
    gc.freeze()
    gc.set_threshold(50_000)


def need_namespaces():
    if reason := why_no_workers():
        (pytest.fail if REQUIRE_SSHD else pytest.skip)(reason)


@pytest.fixture(scope="session")
def forks(tmp_path_factory):
    with closing(ForkServer(isolated_environment(tmp_path_factory.mktemp("forks")))) as server:
        yield server


@pytest.fixture(autouse=True)
def tpuctl(tmp_path, forks):
    """The command. Library calls in the test see the same empty home and variables."""
    command, before = Command(tmp_path, forks), dict(os.environ)
    os.environ.clear()
    os.environ.update(command.env)
    yield command
    os.environ.clear()
    os.environ.update(before)
    command.close()


@pytest.fixture
def cloud(tpuctl):
    fake = FakeCloud()
    tpuctl.env |= pointing_at(fake)
    yield fake
    fake.close()
    assert fake.problems == []


@pytest.fixture
def service(cloud):
    """The fake, with a life of its own: it makes, preempts and deletes TPUs."""
    return TpuService().serve_at(cloud)


@pytest.fixture
def compute(tpuctl, cloud):
    """Compute Engine, beside a Cloud TPU API that has only the nodes that a test adds."""
    fake = FakeCompute(cloud)
    tpuctl.env |= fake.env
    cloud.expects_unknown_names = True
    return fake


@pytest.fixture
def engine(tpuctl, cloud, service):
    """Compute Engine with a life of its own, beside the Cloud TPU API with one."""
    fake = ComputeService().serve_at(cloud)
    tpuctl.env |= fake.env
    return fake


@pytest.fixture(scope="session")
def kubectl_answers(tmp_path_factory):
    return write_recorded(tmp_path_factory.mktemp("kubectl"))


@pytest.fixture
def kubectl(tpuctl, kubectl_answers):
    """It gives the answers that a real kubectl gave, and fails the test on any other question."""
    replay = Replay(tpuctl.folder, kubectl_answers)
    yield replay
    assert replay.unexpected == []


@pytest.fixture
def cluster(tpuctl):
    """Kubernetes with two v6e 4x4 slices, whose pods really run: a fake, or under `make lab` a real one."""
    if not LAB_DIR:
        need_namespaces()
    with closing(LabCluster(tpuctl, LAB_DIR) if LAB_DIR else FakeCluster(tpuctl)) as made:
        yield made
    assert not made.problems, "\n".join(made.problems)


@pytest.fixture
def gke(tpuctl, cluster):
    """The command, submitting lines of bash to that cluster."""
    return Submitting(tpuctl, cluster)


@pytest.fixture
def secure_cloud(tpuctl):
    """A fake on real TLS. Nothing points at it, or trusts its authority, which is in authority.pem."""
    fake = FakeCloud(Authority(tpuctl.folder).context)
    yield fake
    fake.close()
    assert fake.problems == []


@pytest.fixture
def proxy(secure_cloud):
    """Every host name behind it is the secure cloud."""
    with closing(Proxy(secure_cloud.server_port)) as server:
        yield server


@pytest.fixture
def make_pod(tpuctl, cloud):
    """Makes the TPU `train`, or other slices, whose workers are real sshd servers on loopback."""
    need_namespaces()
    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(closing(FakeWorkers(tpuctl, cloud, *args, **options)))


@pytest.fixture
def pod(make_pod):
    """Two workers, which already have the user's key."""
    return make_pod()


@pytest.fixture
def sandbox(request, forks):
    """That of `make sandbox`, with as many workers as the test's module says."""
    need_namespaces()
    with Sandbox(workers=request.module.SANDBOX_WORKERS, checks_schemas=True, forks=forks) as made:
        yield made
    assert made.problems == []


@pytest.fixture
def relay(tpuctl, pod):
    """The network between the command and the pod."""
    with closing(Relay(tpuctl, pod)) as network:
        yield network
