"""Cases that a simulated worker cannot show, as when every test runs as root."""

import pytest

from tpuctl.core.ssh.doctor import WorkerReport, examine
from tpuctl.core.ssh.facts import read_facts
from tpuctl.core.ssh.shell import Answer

V4 = ["function 005e 0000", "device /dev/accel0", "function 0042 0058"]  # and a network card
TPU7X = ["function 0076 00f2"] * 2 + ["device /dev/vfio/0", "device /dev/vfio/1"]


def examined(*workers):
    reports = []
    for rank, messages in enumerate(workers):
        answer = Answer()
        for message in messages:
            answer.on_message(*message.partition(" ")[::2])
        reports.append(WorkerReport(rank, "w", "a", 1, True, read_facts(answer)))
    diagnosis = examine(reports, ())
    general = [(None, finding.check, finding.severity) for finding in diagnosis.findings]
    return general + [(each.rank, *finding[:2]) for each in diagnosis.workers for finding in each.findings]


@pytest.mark.parametrize(
    ("messages", "found"),
    [
        (V4, []),
        (TPU7X, []),
        (TPU7X[:-1], [(0, "chips", "fault")]),
        ([], [(0, "chips", "fault")]),
        ([*V4, "lock closed bob"], [(0, "lock", "fault")]),
        ([*V4, "logs closed bob"], [(0, "logs", "fault")]),
        ([*V4, "memlock 64 0"], []),  # its driver is not VFIO
        ([*TPU7X, "memlock 8192 0"], [(0, "memlock", "fault")]),
        ([*TPU7X, "memlock 8192 1"], []),
        ([*TPU7X, "memlock 67108864 0"], []),
        ([*V4, "unprivileged"], [(None, "holders", "note")]),
        ([*V4, "disk-k /dev/sdb 9 9 90000000 97% /mnt/a b"], []),
        ([*V4, "disk-k tmpfs 9 9 1000 1% /tmp"], []),
        ([*V4, "disk-k /dev/sda 9 9 5000000 95% /"], [(0, "disk", "warning")]),
        ([*V4, "disk-k /dev/sda 9 9 5000000 5% /", "disk-i /dev/sda 9 9 0 100% /"], [(0, "disk", "fault")]),
    ],
)
def test_one_worker(messages, found):
    assert examined(messages) == found


def test_versions():
    usual = [*V4, "version python 3.10.12", "version jax 0.6.2", "version libtpu-nightly 0.1"]
    assert examined(usual[:-1], usual, usual) == [(0, "versions", "fault")]
    assert examined(usual, V4) == [(1, "versions", "fault")]  # no Python is one fault, and not one for each package
