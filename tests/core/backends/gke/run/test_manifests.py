"""What is submitted for each kind of TPU and capacity, and what is refused before anything is sent."""

import base64
import random

import pytest
import yaml

GKE = "cloud.google.com/"


@pytest.fixture
def dry_run(tpuctl):
    """With no cluster to ask."""

    def items(name, *options):
        listed = tpuctl("run", name, "--create --image trainer --dry-run", *options, "-- python train.py").json
        assert (listed["apiVersion"], listed["kind"]) == ("v1", "List")
        return listed["items"]

    return items


def job_of(workload):
    return (workload["spec"]["replicatedJobs"][0]["template"] if workload["kind"] == "JobSet" else workload)["spec"]


def pod_of(workload):
    return job_of(workload)["template"]["spec"]


@pytest.mark.parametrize(
    ("options", "family", "topology", "pods", "chips"),
    [
        ("-t v3-8", "tpu-v3-device", "2x2", 1, 4),
        ("-t v4-32", "tpu-v4-podslice", "2x2x4", 4, 4),
        ("-t v5e-1", "tpu-v5-lite-podslice", "1x1", 1, 1),
        ("-t v5p-256 --topology 4x4x8", "tpu-v5p-slice", "4x4x8", 32, 4),
        ("-t v6e-8", "tpu-v6e-slice", "2x4", 1, 8),
        ("-t v6e-256", "tpu-v6e-slice", "16x16", 64, 4),
        ("-t tpu7x-128", "tpu7x", "4x4x4", 16, 4),
    ],
)
def test_each_generation(dry_run, options, family, topology, pods, chips):
    (workload,) = dry_run("jobset/a", options)
    job, pod = job_of(workload), pod_of(workload)
    assert pod["nodeSelector"] == {f"{GKE}gke-tpu-accelerator": family, f"{GKE}gke-tpu-topology": topology}
    assert (job["completions"], job["parallelism"], job["completionMode"]) == (pods, pods, "Indexed")
    assert pod["containers"][0]["resources"] == {"limits": {"google.com/tpu": str(chips)}} and "hostNetwork" not in pod
    assert ("alpha.jobset.sigs.k8s.io/exclusive-topology" in workload["metadata"]["annotations"]) == (pods > 1)


@pytest.mark.parametrize(
    ("options", "label", "value"),
    [
        ("--spot", "gke-spot", "true"),
        ("--reservation ours", "reservation-name", "ours"),
        ("--flex-start 2h", "gke-flex-start", "true"),
        ("--flex-start 2h --queue batch", "gke-queued", "true"),
    ],
)
def test_each_kind_of_capacity(dry_run, options, label, value):
    (workload,) = dry_run("jobset/a -t v6e-16 --slices 2", options)
    pod, metadata, is_queued = pod_of(workload), workload["metadata"], "--queue" in options
    assert pod["nodeSelector"][GKE + label] == value and len(pod["nodeSelector"]) == 3
    assert {"google.com/tpu", GKE + label} <= {each["key"] for each in pod["tolerations"]}
    assert metadata["labels"].get("kueue.x-k8s.io/queue-name") == ("batch" if is_queued else None)
    assert metadata["annotations"].get("provreq.kueue.x-k8s.io/maxRunDurationSeconds") == (
        "7200" if is_queued else None
    )
    assert (pod["hostNetwork"], pod["dnsPolicy"]) == (True, "ClusterFirstWithHostNet")


@pytest.mark.parametrize(
    ("options", "most", "actions"),
    [
        ("", 100, ["FailJobSet"]),
        ("--detach --max-preemptions 5", 5, ["FailJobSet"]),
        ("--detach --retries 2", 2, ["RestartJobSet", "RestartJobSetAndIgnoreMaxRestarts"]),
    ],
)
def test_what_a_jobset_starts_again(dry_run, options, most, actions):
    policy = dry_run("jobset/a -t v6e-16", options)[0]["spec"]["failurePolicy"]
    assert (policy["maxRestarts"], [rule["action"] for rule in policy["rules"]]) == (most, actions)


def test_an_alias_may_say_it_all(tpuctl):
    tpuctl.configure("clusters: {big: {names: [jobset/a], type: v6e-16, image: trainer, queue: q, manifest_patch: p}}")
    tpuctl.write("home/.config/tpuctl/p", "spec: {priorityClassName: high}")
    (workload,) = tpuctl("run big --create --dry-run -- true").json["items"]
    assert (pod_of(workload)["containers"][0]["image"], pod_of(workload)["priorityClassName"]) == ("trainer", "high")


def test_a_dry_run_hides_what_is_secret_and_credentials_are_never_packed(tpuctl):
    (
        tpuctl.write("code/a.py", "the code"),
        tpuctl.write("code/copy", "token"),
        tpuctl.write("home/.kube/config", "token"),
    )
    result = tpuctl("run job/a --create -t v6e-16 --image i --dry-run --sync code --env K -- true", env={"K": "s3cret"})
    items = result.json["items"]
    assert [each["kind"] for each in items] == ["Job", "Service", "Secret", "Secret"] and "s3cret" not in result.out
    assert {base64.b64decode(value) for each in items[2:] for value in each["data"].values()} == {b"(hidden)"}
    assert items[1]["metadata"]["name"] == pod_of(items[0])["subdomain"] and "copy is not copied" in result.err


def test_patches_add_to_each_part(tpuctl, dry_run):
    bucket = {"name": "data", "csi": {"driver": "gcsfuse.csi.storage.gke.io"}}
    container = {
        "name": "main",
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        "resources": {"limits": {"cpu": 8}},
    }
    documents = [
        {
            "metadata": {"annotations": {"gke-gcsfuse/volumes": "true"}},
            "spec": {"volumes": [bucket], "containers": [container]},
        },
        {"spec": {"template": {"spec": {"hostNetwork": None, "tolerations": [{"key": "mine"}]}}}},
        {
            "kind": "JobSet",
            "metadata": {"name": "other", "labels": {"team": "a"}},
            "spec": {"ttlSecondsAfterFinished": 60},
        },
    ]
    tpuctl.write("patch.yaml", b"\xef\xbb\xbf" + yaml.safe_dump_all(documents).replace("\n", "\r\n").encode())
    (workload,) = dry_run("jobset/a -t v6e-16 --slices 2 --manifest-patch patch.yaml")
    pod, (main,) = pod_of(workload), pod_of(workload)["containers"]
    assert (
        bucket in pod["volumes"] and len(pod["volumes"]) == len(main["volumeMounts"]) == 3 and "hostNetwork" not in pod
    )
    assert main["resources"]["limits"] == {"google.com/tpu": "4", "cpu": 8} and len(pod["tolerations"]) == 2
    assert job_of(workload)["template"]["metadata"]["annotations"] == {"gke-gcsfuse/volumes": "true"}
    assert (workload["metadata"]["name"], workload["metadata"]["labels"]["team"]) == ("a", "a")
    assert workload["spec"]["ttlSecondsAfterFinished"] == 60


@pytest.mark.parametrize(
    ("patch", "said"),
    [
        ("", "is empty"),
        ("volumes: []", "volumes is an unknown key"),
        ("kind: JobSet", "no such thing"),
        ("spec: {containers: [{name: main, command: [sh]}]}", "would replace the command"),
        ("spec: {containers: 3}", "should be a list"),
        ("spec: {template: null}", "would remove"),
        ("spec: {containers: []}\nmetadata: {labels: {tpuctl-job: mine}}", "tpuctl's own"),
    ],
)
def test_a_patch_that_makes_no_sense(tpuctl, patch, said):
    tpuctl.write("p", patch)
    assert said in tpuctl.fails(2, "run job/a --create -t v6e-16 --image i --manifest-patch p -- true")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("job/a --slices 2", "jobset/a"),
        ("jobset/a --slices 2 -t v6e-4", "no multislice"),
        ("jobset/a --slices 2 -t v3-32", "no multislice of v3"),
        ("jobset/a -t v2-8", "GKE does not have v2"),
        (f"jobset/{'a' * 48}", "up to 47"),
        ("job/1a", "a letter first"),
        ("lws/a", "does not submit"),
        ("a --source gke", "jobset/a"),
        ("job/a job/b", "one workload"),
        ("job/a --workers 0", "--workers does not apply"),
        ("job/a --independent", "--independent does not apply"),
        ("job/a --network n", "--network does not apply"),
        ("job/a --zone us-east5-b", "--zone does not apply"),
        ("job/a --iap", "options of ssh"),
        ("job/a --reserved", "--reservation"),
        ("job/a --spot --reservation r", "one kind of capacity"),
        ("job/a --service-account a@b.com", "Kubernetes service account"),
        ("job/a --detach --retries 1", "Nothing starts a Job again"),
        ("jobset/a --detach --retries 1 --max-preemptions 1", "only one kind"),
        ("train --zone us-east5-b --project p", "--image does not apply to the Cloud TPU API"),
        ("train --zone us-east5-b --project p --image python:3.12", "name the workload jobset/NAME"),
        ("train --zone us-east5-b --project p --queue q", "--queue is for a workload on GKE"),
        ("jobset/a -t v6e-16,v6e-8", "not a list"),
        ("jobset/a --boot-disk-size 200", "--boot-disk-size does not apply on GKE"),
    ],
)
def test_what_cannot_apply(tpuctl, words, said):
    assert said in tpuctl.fails(2, "run --create -t v6e-16 --image i", words, "-- true")


def test_what_is_too_large_for_secrets(tpuctl):
    line = "run job/a --create -t v6e-16 --image i --sync code -- true"
    path = tpuctl.write("code/weights", random.Random(0).randbytes(10_600_000))
    assert "10 MiB once it is compressed" in tpuctl.fails(2, line)
    with path.open("wb") as file:
        file.truncate(1 << 40)
    assert "weights (1,099.5 GB)" in tpuctl.fails(2, line)
    assert "needs an image" in tpuctl.fails(2, "run job/a --create -t v6e-16 -- true")
