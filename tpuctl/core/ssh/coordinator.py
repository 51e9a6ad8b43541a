"""Whether ranks wait for JAX's coordinator, and why. scripts/probe.sh has the other end.

A job's variables name a coordinator whether or not the program uses one, so a port that nobody listens on proves
nothing by itself. A rank is known to wait if it has opened no chip, and either JAX has started its gRPC threads, or it
runs Python while connections keep failing there.
"""

import ipaddress
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress

from tpuctl.core.cluster import COORDINATOR_PORT
from tpuctl.core.cluster.model import Cluster, host_port
from tpuctl.core.jobs.ranks import ranks_text
from tpuctl.core.ssh.doctor import Finding
from tpuctl.core.ssh.shell import Answer

Ask = Callable[[Collection[int], Sequence[str]], Mapping[int, Answer]]
_JAXS_PORTS = (COORDINATOR_PORT, 8476)  # of its newer releases, and of the older
_ESTABLISHED, _CONNECTING = "01", "02"


def check_coordinator(
    cluster: Cluster, probes: Mapping[int, Answer], holding: Collection[int], ask: Ask
) -> Iterator[tuple[int, Finding | None]]:
    """Each finding with its rank, or None where the check gave no answer. `holding` are the ranks with chips open."""
    peers = {worker.internal_ip for worker in cluster.workers}
    in_jax = {rank for rank, probe in probes.items() if probe.texts("grpc") and len(peers) > 1}
    joined = {rank for rank, probe in probes.items() if any(host in peers for host, _ in _remotes(probe, _ESTABLISHED))}
    named = Counter(text for probe in probes.values() for text in probe.texts("coordinator"))
    outside = [rank for rank, probe in probes.items() if probe.texts("coordinator") or rank in in_jax]
    if not (outside := [rank for rank in outside if rank not in joined]):
        return
    tried = [host_port(*each) for rank in in_jax for each in _remotes(probes[rank], _CONNECTING) if each[0] in peers]
    usual = [host_port(cluster.coordinator_host, port) for port in _JAXS_PORTS]
    addresses = tried[:1] or [address for address, _ in named.most_common(1)] or usual
    knocks = ask(list(probes), ["knock", *addresses])
    yield from ((rank, None) for rank in outside if rank not in knocks)
    outside = [rank for rank in outside if rank in knocks]
    if address := next((text for answer in knocks.values() for text in answer.texts("open")), None):
        for rank in outside:
            if not knocks[rank].texts("open"):
                problem = f"the coordinator listens at {address}, but its port cannot be reached from here"
                yield rank, Finding("coordinator", "fault", problem, "Have the firewall admit it between the workers.")
            elif joined and rank not in holding:
                problem = f"it has not joined the coordinator at {address}, and {ranks_text(joined)} may wait for it"
                yield rank, Finding("coordinator", "warning", problem, "See in `tpuctl logs NAME` how far it has come.")
        return
    idle = [rank for rank in outside if rank not in holding]
    unsure = [rank for rank in idle if rank not in in_jax and probes[rank].texts("python")]
    counts = ask([rank for rank in unsure if rank], ["count_failed_connections"])  # rank 0 has nobody to connect to
    failing = {rank for rank, answer in counts.items() if answer.texts("failing")}
    advice = "Rank 0 opens it in jax.distributed.initialize(). See in `tpuctl logs NAME` why it has not come that far."
    for rank in idle:
        if rank in in_jax or rank in failing:
            problem = f"it waits for a coordinator at {addresses[0]}, which is not listening"
            yield rank, Finding("coordinator", "fault", problem, advice)
        elif rank in unsure:
            problem = f"its program has opened no chip, and no coordinator is listening at {addresses[0]}"
            yield rank, Finding("coordinator", "warning", problem, advice)


def _remotes(probe: Answer, state: str) -> Iterator[tuple[str, int]]:
    for text in probe.texts("socket"):
        with suppress(ValueError):
            remote, found = text.split()
            if found == state:
                yield read_address(remote)


def read_address(text: str) -> tuple[str, int]:
    """As /proc/net/tcp has it, in words of four bytes with the lowest first.

    >>> read_address("0900000A:2122"), read_address("0000000000000000FFFF00000900000A:2122")
    (('10.0.0.9', 8482), ('10.0.0.9', 8482))
    """
    host, port = text.split(":")
    words = (bytes.fromhex(host[start : start + 8])[::-1] for start in range(0, len(host), 8))
    address = ipaddress.ip_address(b"".join(words))
    return str(getattr(address, "ipv4_mapped", None) or address), int(port, 16)
