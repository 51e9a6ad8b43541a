"""The project `demo`: the fake Cloud TPU API and Compute Engine, with a machine behind each host that they show."""

import threading
import time
import zlib
from contextlib import contextmanager

from tests.support.cloud import Fault
from tests.support.compute_service import ComputeService, no_quota
from tests.support.tpu_service import TpuService, quota_fault
from tpuctl.core.hardware.catalog import find_accelerator, parse_type, types_of
from tpuctl.core.hardware.generations import find_generation

ZONE = "us-east5-b"
_ZONES, _GENERATIONS = ("us-east5-a", ZONE, "europe-west4-a"), ("v5e", "v5p", "v6e")
_SECONDS_OF_NOTICE = 30  # as Google gives, though the machines go sooner if their jobs end
_SECONDS_TO_SHUT_DOWN = 1.5  # in which a client can still read a job's last lines


class Project:
    """`tpu_api` is a TpuService and `compute` a ComputeService. The two share one quota: the number of machines."""

    def __init__(self, cloud, machines, logins):
        self._machines, self._logins = machines, logins
        self._lock = threading.RLock()
        self._granted = {}  # the number of hosts, by the key of what was asked for
        self._running = {}  # the workers of each node or VM
        checks = cloud.checks_schemas
        self.tpu_api = TpuService(checks_replies=checks, checks_requests=checks).serve_at(cloud)
        types = [each.name for name in _GENERATIONS for each in types_of(find_generation(name))]
        self.tpu_api.offers = {zone: list(types) for zone in _ZONES}
        self.tpu_api.fixed_date = None
        self.tpu_api.objection, self.tpu_api.describe = self._objection_to_tpu, self._start_node
        self.compute = ComputeService(checks_replies=checks).serve_at(cloud)
        self.compute.objection, self.compute.worker_for = self._objection_to_vms, self._start_vm

    def states(self):
        """Of everything that exists, by "zone/name"."""
        with self.changing():
            return self.tpu_api.states() | self.compute.states()

    def preempt(self, name):
        """Whether a TPU, a slice or a group of that name was running. It has gone when this returns."""
        with self.changing():
            self.states()  # which starts whatever is due
            nodes = [node for node in self._running if name in (node.name, node.request and node.request.name)]
            if not nodes:
                return False
            workers = [worker for node in nodes for worker in self._running[node]]
            self._machines.give_notice(workers)
        self._machines.wait_for_jobs(workers, _SECONDS_OF_NOTICE)
        time.sleep(_SECONDS_TO_SHUT_DOWN)
        with self.changing():
            for node in nodes:
                if node in self._running:  # unless it was deleted meanwhile
                    (self.tpu_api if node.collection == "nodes" else self.compute).preempt(node)
        return True

    @contextmanager
    def changing(self):
        """One change at a time, after which the machines follow the APIs."""
        with self._lock:
            yield
            self._settle()

    def close(self):
        with self._lock:
            while self._running:
                self._stop(next(iter(self._running)))

    def _settle(self):
        existing = self.tpu_api.resources | self.compute.resources
        for node in list(self._running):
            if not node.is_up or existing.get(node.key) is not node:
                self._stop(node)
        self._granted = {key: hosts for key, hosts in self._granted.items() if key in existing}

    def _stop(self, node):
        for worker in self._running.pop(node):
            self._machines.stop(worker)

    def _grants(self, key, hosts):
        """A dead TPU holds its share until it is deleted, as it does of a real quota."""
        self._settle()
        if key not in self._granted and sum(self._granted.values()) + hosts <= self._machines.count:
            self._granted[key] = hosts
        return key in self._granted

    def _objection_to_tpu(self, key, body):
        collection, zone, _ = key
        spec = {"node": body} if collection == "nodes" else body["tpu"]["nodeSpec"][0]
        name = spec["node"].get("acceleratorType") or _accelerator(spec["node"]).name
        if name not in self.tpu_api.offers.get(zone, ()):
            return Fault(400, f'Accelerator type "{name}" is not available in zone {zone}.')
        slices = (spec.get("multisliceParams") or spec.get("multiNodeParams") or {}).get("nodeCount", 1)
        if not self._grants(key, slices * _accelerator(spec["node"]).fewest_hosts):
            return quota_fault(f"zone {zone}", "WorkersInTheSandbox", self._machines.count)
        return None

    def _objection_to_vms(self, whole):
        if not self._grants(whole.key, whole.body.get("targetSize", 1)):
            return no_quota(whole.zone.rpartition("-")[0], self._machines.count, "ANY")
        return None

    def _start_node(self, node):
        accelerator = _accelerator(node.body)
        hosts, prefix = accelerator.fewest_hosts, f"t1v-n-{zlib.crc32(node.name.encode()):08x}-w"
        chips = accelerator.topology.chips // hosts
        workers = [self._machines.start(f"{prefix}-{host}", accelerator.generation, chips) for host in range(hosts)]
        self._running[node] = self._logins.workers[f"projects/demo/locations/{node.zone}/nodes/{node.name}"] = workers
        endpoints = [{"ipAddress": worker.address, "port": 8470} for worker in workers]
        return {"networkEndpoints": endpoints, "health": "HEALTHY"}

    def _start_vm(self, vm):
        machine = parse_type(vm.body["machineType"].rpartition("/")[2])
        self._running[vm] = [worker := self._machines.start(vm.name, machine.generation, machine.chips_per_host)]
        return worker


def _accelerator(node):
    config = node.get("acceleratorConfig", {})
    return find_accelerator(node.get("acceleratorType") or config["type"], config.get("topology"))
