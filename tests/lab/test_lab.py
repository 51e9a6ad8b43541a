"""What only the lab offers to other tests."""

from tests.support.command import wait_until
from tests.support.kubernetes.peers import jax_for_pods, xpk_manifest
from tests.support.kubernetes.rest import condition, name_of
from tests.test_fake_cluster import job, reached, running


def test_a_node_that_was_cut_off_takes_pods_again(cluster):
    cluster.lose_node("node-1", network=True)
    wait_until(lambda: condition(cluster.get("Node", "node-1"), "Ready", "Unknown"))
    cluster.restore_node("node-1")
    cluster.create(job(cluster, "echo up; sleep 600; :", pods=8))
    assert len({pod["spec"]["nodeName"] for pod in running(cluster, 8)}) == 8


def test_a_pod_runs_jax(cluster):
    jax = jax_for_pods()
    script = f"{jax.python} -c 'import jax; print(jax.numpy.arange(4).sum())'"
    manifest = job(cluster, script, mounts=jax.mounts, volumes=jax.volumes)
    manifest["spec"]["template"]["spec"]["containers"][0]["env"] = jax.env
    cluster.create(manifest)
    reached(cluster, "Complete")
    assert cluster.log(name_of(cluster.list("Pod")[0])) == "6\n"


def test_the_server_accepts_the_jobs_of_xpks_jobset(tpuctl, cluster):
    manifest = xpk_manifest(tpuctl, "v6e-16", 2, "--max-restarts=3")
    assert manifest["spec"]["failurePolicy"]["maxRestarts"] == 3
    manifest["spec"]["suspend"] = True
    pod = manifest["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]["spec"]
    del pod["containers"][0]["securityContext"]  # the lab refuses a privileged pod, which could reach the machine
    cluster.create(manifest)
    reached(cluster, "Suspended", "JobSet")
    assert cluster.list("Event", fields="reason=JobCreationFailed") == []
    assert list(map(name_of, cluster.list("Job"))) == ["train-slice-job-0", "train-slice-job-1"]
