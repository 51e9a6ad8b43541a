"""Running lines of bash as workloads of a `cluster`. `$S` is the shared folder, and `await FILE` waits there."""

import os
import re
import threading

from tests.support.command import Result, wait_until
from tests.support.kubernetes.rest import condition, name_of

INDEX = "batch.kubernetes.io/job-completion-index"
PATIENCE = 150 if os.environ.get("LAB_DIR") else 20  # seconds; it only keeps a failing test from hanging
_PRELUDE = 'await() { until [ -e "$S/$1" ]; do sleep 0.05; done; }; R=$TPUCTL_RANK A=$TPUCTL_ATTEMPT; '


class Attached:
    """A command that is running, and what it has printed so far."""

    def __init__(self, process):
        self.process, self.out, self.err = process, [], []
        pairs = ((process.stdout, self.out), (process.stderr, self.err))
        self._readers = [threading.Thread(target=_read, args=pair, daemon=True) for pair in pairs]
        for reader in self._readers:
            reader.start()

    def sees(self, text, count=1):
        def is_there():
            has_ended = not any(reader.is_alive() for reader in self._readers)
            found = sum(text in line for line in self.out + self.err) >= count
            assert found or not has_ended, "".join(self.out + self.err)
            return found

        try:
            wait_until(is_there, PATIENCE)
        except AssertionError:
            raise AssertionError(f"no {text!r} in: {''.join(self.out + self.err)}") from None

    def end(self, code=0):
        try:
            self.process.wait(PATIENCE)
        finally:
            self.process.kill()
            for reader in self._readers:
                reader.join()
            print("".join(self.out + self.err))
        result = Result(self.process.returncode, "".join(self.out).encode(), "".join(self.err))
        assert result.code == code and "Traceback" not in result.err
        return result


def _read(stream, lines):
    for line in stream:
        lines.append(line)


class Submitting:
    def __init__(self, tpuctl, cluster):
        self._tpuctl, self._cluster = tpuctl, cluster
        container = {"volumeMounts": [cluster.shared_mount], "env": [{"name": "S", "value": str(cluster.shared)}]}
        self.patch = {"spec": {"volumes": [cluster.shared_volume], "containers": [container]}}

    def words(self, name, line, *options):
        patch = self._tpuctl.write("patch.json", self.patch)
        image = ["--image", self._cluster.image, "--manifest-patch", patch]
        return ["run", name, "--create -t v6e-16", image, *options, "--", ["bash", "-c", _PRELUDE + line]]

    def __call__(self, name, line, *options, code=0):
        return self._tpuctl(*self.words(name, line, *options), code=code)

    def fails(self, code, name, *options):
        return self._tpuctl.fails(code, *self.words(name, "true", *options))

    def start(self, name, line, *options):
        return self.attach(*self.words(name, line, *options))

    def attach(self, *words):
        return Attached(self._tpuctl.start(*words))

    def detached(self, name, line, *options, pods=4):
        """The job's id, once its command has begun in each pod."""
        job = self(name, f'touch "$S/began-$R"; {line}', "--detach", *options).out.strip()
        wait_until(lambda: len(list(self._cluster.shared.glob("began-*"))) == pods and len(self.running()) == pods)
        for path in self._cluster.shared.glob("began-*"):
            path.unlink()
        return job

    def allow(self, name="go"):
        (self._cluster.shared / name).touch()

    def running(self):
        pods = self._cluster.list("Pod")
        return [
            pod for pod in pods if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]
        ]

    def pod(self, index):
        """The first that runs with that index in its slice."""
        return wait_until(
            lambda: next((p for p in self.running() if p["metadata"]["annotations"][INDEX] == str(index)), None)
        )

    def evict(self, index):
        self._cluster.evict(name_of(self.pod(index)))

    def reaches(self, name, state):
        kind, _, own = name.partition("/")
        return wait_until(lambda: condition(self._cluster.get(f"{kind}s", own), state), PATIENCE)

    def is_clean(self):
        return not any(self._cluster.list(kind) for kind in ("JobSet", "Job", "Pod", "Secret", "Service"))


def by_rank(result):
    found = {}
    for rank, text in re.findall(r"(?m)^\[ *(\d+)\] (.*)$", result.out):
        found.setdefault(int(rank), []).append(text)
    return [found.get(rank, []) for rank in range(max(found, default=-1) + 1)]


def outcomes(job):
    return [worker["outcome"] for worker in job["workers"]]
