"""Workloads and node pools by name, against what a real cluster answered."""

import pytest

from tests.support.command import write_script
from tests.support.kubernetes import scene
from tests.support.kubernetes.manifests import SECRET
from tests.support.situations import pod
from tpuctl import core

pytestmark = pytest.mark.usefixtures("kubectl")
QUEUED = [
    "get jobs.batch queued --output=json",
    "get pods --selector=batch.kubernetes.io/job-name=queued --output=json",
]


def resolve(*names, **query):
    return core.resolve(core.TpuQuery(names=names, **query))


@pytest.mark.parametrize("arguments", [*scene.READY, *scene.REFUSED])
def test_the_recorded_cluster(tpuctl, arguments):
    scene.check_case(tpuctl, arguments)


def test_a_multislice_is_ranked_placed_and_launched(tpuctl):
    variables = core.launch_environment(resolve("jobset.jobset.x-k8s.io/pathways"), 3)
    names = ("TPU_WORKER_ID", "TPU_WORKER_HOSTNAMES", "MEGASCALE_SLICE_ID", "MEGASCALE_COORDINATOR_ADDRESS")
    assert [variables[name] for name in names] == ["1", "10.8.7.3,10.8.7.4", "1", "10.8.7.1"]
    assert [len(each.hosts) for each in core.find_slices(query=core.TpuQuery(names="jobset/pathways"))] == [2, 2]
    own = pod([f"pathways-worker-1-{index}.pathways" for index in range(2)], 1, TPU_ACCELERATOR_TYPE="v6e-8")
    assert tpuctl("resolve jobset/pathways -o dotenv", env=own).variables["JAX_PROCESS_ID"] == "3"


def test_two_containers_are_two_workers_on_one_host():
    cluster = resolve("lws/led")
    assert [(worker.hostname, worker.process_port) for worker in cluster.workers[1:3]] == [
        ("led-0-1.led", 8477),
        ("led-0-2.led", 8476),
    ]
    assert len(core.find_slices(query=core.TpuQuery(names="lws/led"))[0].hosts) == 2


def test_what_is_assumed_or_separate_is_said():
    assert "order of slice is assumed" in resolve("nodepool/slice").notes[0]
    assert all("2 separate one-host slices" in resolve(name).notes[0] for name in ("nodepool/singles", "job/sweep"))
    assert "only the labels" in resolve("jobset/pathways", context="pod-reader").notes[0]
    assert resolve("job/train").notes == ()


@pytest.mark.parametrize(
    ("later", "outcome"),
    [
        ([f"{question} --namespace=later" for question in QUEUED], "10.8.5.0"),
        (["get jobs.batch absent --output=json", QUEUED[1]], "deleted during the wait"),
    ],
)
def test_waiting_in_a_queue(kubectl, later, outcome):
    script = iter([["get jobs.batch train --output=json --context=unreachable", QUEUED[1]], later])
    news = []

    def listen(line):
        news.append(line)
        for question, like in zip(QUEUED, next(script), strict=True):
            kubectl.answer(question, like=like)

    try:
        said = core.resolve(core.TpuQuery(names="job/queued", wait=True), progress=listen).master
    except core.GoneError as error:
        said = str(error)
    assert outcome in said and "SUSPENDED" in news[0] and "was refused" in news[1]


def test_a_kind_that_the_cluster_lacks(tpuctl):
    assert "no controller" in tpuctl.fails(3, f"resolve {scene.BEFORE_ANY_CONTROLLER}")


@pytest.mark.parametrize(
    ("script", "code", "words"),
    [
        (None, 2, "kubectl is not installed"),
        ("echo 'The connection to the server localhost:8080 was refused' >&2; exit 1", 2, "get-credentials"),
        ("echo '<html>'", 7, "no JSON"),
        ("echo 'something new' >&2; exit 3", 7, "something new"),
        ("exec /bin/sleep 30", 7, "timed out after 1 s, waiting for kubectl"),
    ],
)
def test_a_kubectl_that_does_not_work(tpuctl, script, code, words):
    program = write_script(tpuctl.folder / "bin/kubectl", script)
    if script is None:
        program.unlink()
    assert words in tpuctl.fails(code, "resolve job/train --timeout 1", env={"PATH": str(program.parent)})


@pytest.mark.parametrize(
    ("names", "query", "words"),
    [
        (["job/--all-namespaces"], {}, "not the name of a Job"),
        (["job/a,b"], {}, "not the name of a Job"),
        (["job/train/0"], {}, "not the name of a Job"),
        (["statefulset/train"], {}, "not the name of a TPU"),
        (["job/train"], {"namespace": "--x"}, "not a namespace"),
        (["job/train"], {"source": "tpu"}, "not a name of the source tpu"),
        (["job/train", "jobs/train"], {}, "named twice"),
        (["job/train", "train"], {}, "cannot be mixed"),
    ],
)
def test_bad_names_never_reach_kubectl(names, query, words):
    with pytest.raises(core.InputError, match=words):
        resolve(*names, **query)


def test_only_the_pods_of_a_named_workload_are_entered(tpuctl):
    tpuctl.write("saved.json", tpuctl("resolve job/lone -o json").raw)
    assert "Give its name" in tpuctl.fails(2, "doctor --from saved.json")
    assert "only pods run" in tpuctl.fails(2, "ssh nodepool/unasked")


def test_the_listing(tpuctl):
    result = tpuctl("list --source gke -o json")
    rows = {row["name"]: row for row in result.json["tpus"]}
    columns = ("state", "accelerator_type", "slices", "workers", "chips")
    assert {name: tuple(map(rows[name].get, columns)) for name in ("jobset/pathways", "job/queued", "lws/serve/1")} == {
        "jobset/pathways": ("RUNNING", "v6e-8", 2, 4, 16),
        "job/queued": ("SUSPENDED", "v6e-8", 1, 2, 8),
        "lws/serve/1": ("RUNNING", "v6e-8", 1, 2, 8),
    }
    ready = {name for name, row in rows.items() if row["phase"] == "ready"}
    assert ready == {name for name in scene.READY if " " not in name} | {"lws/serve/0", "raycluster/ray/tpu/0"}
    assert rows["job/by-class"]["zone"] == "us-east5-a" and "job/cpu" not in rows
    assert (rows["job/queued"]["namespace"], rows["nodepool/slice"]["namespace"]) == ("default", None)
    assert result.json["total"]["chips"] == 32 and SECRET not in result.out
    assert [line.split(":")[1] for line in result.err.splitlines()] == [" job/split is left out"]
    limited = core.list_tpus(core.TpuQuery(context="pod-reader"), sources=["gke"])
    assert "jobset/pathways" in [tpu.name for tpu in limited.tpus] and "nodes are left out" in " ".join(limited.notes)
