"""The workload that a query names, in the cluster and namespace that were current when the command began."""

import os
from dataclasses import replace
from functools import cached_property
from typing import cast

from tpuctl.core.backends.gke.kubectl import Kubectl, failure
from tpuctl.core.backends.gke.live import fetch_workload
from tpuctl.core.backends.gke.names import JOB, JOBSET, POOL, Name, kind_in
from tpuctl.core.backends.gke.objects import Workload
from tpuctl.core.backends.gke.run.api import Api, path_of
from tpuctl.core.backends.gke.run.copies import Copies
from tpuctl.core.backends.gke.source import GkeSource
from tpuctl.core.base.deadline import Deadline
from tpuctl.core.base.errors import AccessError, ApiError, InputError, NotReadyError, command
from tpuctl.core.cluster.query import DEFAULT_SECONDS
from tpuctl.core.inputs.fields import Field
from tpuctl.core.jobs.runner import Lookup

VERSIONS = {JOB: "batch/v1", JOBSET: "jobset.x-k8s.io/v1alpha2"}  # of the kinds that we submit
_OWN_NAMESPACE = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"


class NamedWorkload:
    """Making it sends nothing. People switch kubectl's context while a job runs, so it is read once and then named."""

    def __init__(self, lookup: Lookup) -> None:
        self.lookup = lookup
        if lookup.query.paths:
            raise InputError(
                "a workload's pods cannot be reached with `from_file`", "Give its name in place of the file."
            )
        if len(lookup.targets) != 1:
            raise InputError(f"one workload is needed, not {len(lookup.targets)}", "A JobSet has several slices.")

    @cached_property
    def name(self) -> Name:
        name = cast(GkeSource, self.lookup.source).name_of(self.lookup.targets[0])
        if name.kind is POOL:
            submit = "`tpuctl run job/JOB --create -t TYPE --image IMAGE -- COMMAND`"
            hint = f"Name a workload on it, or submit one with {submit}."
            raise InputError(f"{name} is a node pool, where only pods run", hint)
        return name

    @property
    def name_to_make(self) -> Name:
        if not kind_in(text := self.lookup.targets[0].name):
            raise InputError("a new workload's name needs its kind", f"Write jobset/{text}, or job/{text}.")
        return self.name

    @cached_property
    def place(self) -> tuple[str | None, str]:
        """The context and the namespace. A pod that uses its own service account has no context."""
        lookup, kubectl = self.lookup, self._new_kubectl()
        try:
            said = kubectl.call(
                ["config", "view", "--minify", r'--output=jsonpath={.current-context}{"\n"}{..namespace}']
            )
        except ApiError as error:
            if "current-context" not in str(error):
                raise
            if not (lookup.settings.variable("KUBERNETES_SERVICE_HOST") and os.path.exists(_OWN_NAMESPACE)):
                raise failure("error: current-context is not set", 1) from None
            with open(_OWN_NAMESPACE, "rb") as own:
                said = b"\n" + own.read()
        context, _, namespace = said.decode(errors="replace").partition("\n")
        namespace = kubectl.namespace or namespace.strip() or "default"
        lookup.query = replace(lookup.query, context=context or None, namespace=namespace)
        return context or None, namespace

    @property
    def namespace(self) -> str:
        return self.place[1]

    @property
    def seconds(self) -> float:
        """For one call."""
        return min(self.lookup.given_timeout or DEFAULT_SECONDS, DEFAULT_SECONDS)

    def kubectl(self) -> Kubectl:
        """With a deadline of its own, since a job outlives the query's."""
        _ = self.place
        return self._new_kubectl()

    def _new_kubectl(self) -> Kubectl:
        lookup, seconds = self.lookup, self.seconds
        return Kubectl(lookup.query, lookup.settings, Deadline(seconds), is_longest=seconds == DEFAULT_SECONDS)

    def fetch(self) -> Workload:
        return fetch_workload(self.kubectl(), self.name)

    @property
    def title(self) -> str:
        return f"{self.name} in the namespace {self.namespace}"

    @property
    def deleting_command(self) -> str:
        context = ["--context", self.place[0]] if self.place[0] else []
        return command("tpuctl", "delete", self.name._replace(parts=()), "--namespace", self.namespace, *context)

    @cached_property
    def api(self) -> Api:
        return Api(self.kubectl(), self.lookup.settings, self.seconds)

    @cached_property
    def copies(self) -> Copies:
        return Copies(self.lookup.settings, self.place[0] or "", self.namespace, str(self.name))

    @property
    def path(self) -> str:
        """For a kind that we submit."""
        kind = self.name.kind
        return path_of(VERSIONS[kind], kind.resource.partition(".")[0], self.namespace, self.name.name)

    def owner(self) -> Field:
        """The object that has its pods."""
        if self.name.kind in VERSIONS:
            return self.api.request("GET", self.path)
        workload = self.fetch()
        if workload.owner is None:
            raise AccessError(workload.notes[0], "Ask for a role that may get it, such as roles/container.viewer.")
        if workload.owner is workload.parent:
            raise NotReadyError(f"{self.name} has no pods, nor anything that makes them", "Try again later.")
        return workload.owner

    def close(self) -> None:
        if "api" in vars(self):
            self.api.close()
