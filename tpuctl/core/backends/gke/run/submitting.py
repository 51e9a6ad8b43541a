"""Submitting a request's workload, under a name that may be taken.

by this request's job, which has not ended      it is taken up
by another job of ours that has not ended       it is refused
by a job of ours that has ended                 its logs are copied here, and it is replaced
by anything else                                it is refused
"""

import hashlib
import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any

from tpuctl.core.backends.gke.names import JOB
from tpuctl.core.backends.gke.run import control
from tpuctl.core.backends.gke.run.checks import QuotaError, check_on_the_server, fitted_to_the_nodes
from tpuctl.core.backends.gke.run.creating import create_all
from tpuctl.core.backends.gke.run.manifests import Manifests, manifests_for
from tpuctl.core.backends.gke.run.order import Order, checked_order
from tpuctl.core.backends.gke.run.payload import payload_of
from tpuctl.core.backends.gke.run.records import ENDING, INCOMPLETE, RECORD, Record, annotation, read_record
from tpuctl.core.backends.gke.run.submitted import Submitted
from tpuctl.core.backends.gke.run.target import NamedWorkload
from tpuctl.core.backends.gke.run.wrapper import holds_results
from tpuctl.core.base.deadline import Deadline
from tpuctl.core.base.errors import AccessError, ApiError, InputError, NotFoundError, counted
from tpuctl.core.base.messages import news, warn
from tpuctl.core.cluster.source import NotConfiguredError
from tpuctl.core.files.selection import SyncedFolder
from tpuctl.core.jobs.endings import summary
from tpuctl.core.jobs.model import InUseError, new_job
from tpuctl.core.jobs.runner import JobPlan

_SECONDS_TO_GO = 120


class Submitter:
    """Making it checks the request and packs its files, once for all attempts. It sends nothing."""

    def __init__(self, target: NamedWorkload, plan: JobPlan) -> None:
        request, query = plan.request, target.lookup.query
        assert request.create
        for option in target.lookup.source.ignored_options(target.lookup.targets):
            if getattr(query, option):
                raise InputError(f"`{option}` does not apply on GKE", "kubectl's `context` chooses the cluster.")
        self.order = checked_order(target.name_to_make, request.create, request)
        if not self.order.has_two_shapes:
            self.order.check_shape()
        if request.sync:
            folder = SyncedFolder(request.sync, target.lookup.settings, (), request.log_dir, request.no_sync)
            plan = plan._replace(files=folder.tree)
        self.plan, self._payload, self._target = plan, payload_of(plan), target

    @cached_property
    def fitted_order(self) -> Order:
        order = fitted_to_the_nodes(self._target.api, self.order) if self.order.has_two_shapes else self.order
        order.check_shape()
        return order

    def dry_run(self) -> Sequence[Mapping[str, Any]]:
        target, made = self._target, None
        try:
            made = self._described(self.fitted_order)
            check_on_the_server(target.api, target.namespace, self.fitted_order, *made)
        except (AccessError, ApiError, NotConfiguredError, NotFoundError, QuotaError) as error:
            warn(f"this has not passed the cluster's checks: {error}")
        if made is None:
            self.order.check_shape()
        return (made or self._described(self.order))[1].shown

    def submit_or_take_up(self) -> tuple[Submitted, bool]:
        """And whether it is new."""
        target, (record, manifests) = self._target, self._described(self.fitted_order)
        if (owner := target.api.find(target.path)) is None:
            check_on_the_server(target.api, target.namespace, self.fitted_order, record, manifests)
            return self._create(record, manifests), True
        if not read_record(annotation(owner, RECORD) or ""):
            hint = f"Use another name, or leave out `create` to run in its pods. {target.deleting_command} deletes it."
            raise InputError(f"{target.title} exists, and tpuctl did not submit it", hint)
        earlier = Submitted(target.api, owner, target.copies)
        try:
            if not self._is_in_the_way(earlier, record):
                return earlier, False
            try:
                check_on_the_server(target.api, target.namespace, self.fitted_order, record, manifests)
            except QuotaError:
                if not any(not pod.has_ended for pod in earlier.seen.workload.pods):  # whose share is about to be free
                    raise
            self._keep_its_logs(earlier)
        except BaseException:
            earlier.close()
            raise
        self._remove(earlier)
        return self._create(record, manifests), True

    def replace(self, earlier: Submitted) -> Submitted:
        """With the next attempt. It passed the checks before, and now waits for whatever it lacks, the network too."""
        attempt = earlier.record.job.attempt + earlier.seen.restarts + 1
        with self._target.api.patiently(self._target.lookup.given_timeout or math.inf):
            self._remove(earlier)
            return self._create(*self._described(self.fitted_order, attempt))

    def _described(self, order: Order, attempt: int = 0) -> tuple[Record, Manifests]:
        request = self.plan.request
        said = sorted(
            (name, sorted(value.items()) if name == "labels" else value) for name, value in order.spec.said.items()
        )
        digest = hashlib.sha256(ascii(said).encode()).hexdigest()[:32]
        job = new_job(request, order.pods, attempt)
        record = Record(
            job, True, digest, holds_results(self.plan), 0 if order.name.kind is JOB else request.retries or 0
        )
        return record, manifests_for(order, self.plan, record, self._payload)

    def _is_in_the_way(self, earlier: Submitted, record: Record) -> bool:
        """It is false for the job that is to be taken up."""
        job, target = earlier.record.job, self._target
        is_same = job.is_of(self.plan.request) and earlier.record.order == record.order
        is_unfinished = annotation(earlier.owner, INCOMPLETE) and not earlier.has_pods_running
        if earlier.is_over() or (is_same and is_unfinished):
            return True
        if not is_same:
            hint = f"Use another name. `tpuctl logs NAME` shows it, and {target.deleting_command} deletes it."
            raise InUseError(f"{target.title} is in use by job {job.id}: {job.line}", hint)
        if self.plan.request.fetch and not earlier.record.holds:
            cause = f"job {job.id} was submitted without `fetch`, so its pods will end with their files"
            raise InputError(cause, "Leave that out, and use `tpuctl cp NAME:PATH .` while it runs.")
        news(f"taking up job {job.id}, which this command submitted earlier")
        return False

    def _keep_its_logs(self, earlier: Submitted) -> None:
        job, results = earlier.record.job, earlier.results(keeps_a_copy=True)
        earlier.copy.note_ending(results)
        if not (annotation(earlier.owner, ENDING) or annotation(earlier.owner, INCOMPLETE)):
            warn(f"while nobody followed job {job.id} ({job.line}), it came to this: {summary(results)}")
        news(f"replacing job {job.id}, which has ended; {job.command_for('logs')} has its output")

    def _remove(self, earlier: Submitted) -> None:
        with closing(earlier):
            control.delete(self._target.api, earlier.owner)
        control.wait_until_gone(self._target.api, earlier.owner, str(self._target.name), Deadline(_SECONDS_TO_GO))

    def _create(self, record: Record, manifests: Manifests) -> Submitted:
        target, order = self._target, self.fitted_order
        owner = create_all(target.api, target.namespace, manifests, target.title, target.deleting_command)
        hardware = f"{order.slices} x " * (order.slices > 1) + order.accelerator.name
        news(f"submitted {target.name} as job {record.job.id}: {hardware}, in {counted(order.pods, 'pod')}")
        if record.job.is_detached and order.name.kind is JOB:
            warn("nothing will start a detached Job again after a preemption; Kubernetes does that for jobset/NAME")
        if order.tier == "flex-start" and not order.spec.queue:
            warn("without `queue`, it is the node pool that sets how long flex-start capacity lasts")
        return Submitted(target.api, owner, target.copies)
