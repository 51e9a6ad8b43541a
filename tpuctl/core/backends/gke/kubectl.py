"""Running kubectl, and what its failures mean. It has the cluster's address and credentials, and we never see them."""

import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence

from tpuctl.core.base.deadline import LONGEST_WAIT, Deadline, TimedOutError
from tpuctl.core.base.errors import (
    AccessError,
    ApiError,
    GarbledReplyError,
    InputError,
    NotFoundError,
    TpuctlError,
    TransientApiError,
    command,
    quoted,
)
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.cluster.source import NotConfiguredError
from tpuctl.core.gcp.faults import json_object, read_reply
from tpuctl.core.inputs.fields import Field
from tpuctl.core.settings import Settings

_GET_CREDENTIALS = "`gcloud container clusters get-credentials CLUSTER --location LOCATION`"
_NAMESPACE = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
# Every failure exits 1. The first pattern that is found in kubectl's message says which it is.
_FAILURES: tuple[tuple[str, type[TpuctlError], str], ...] = (
    (
        r"\(NotFound\)",
        NotFoundError,
        "Check `namespace` and `context`; `tpuctl list --source gke` shows what is there.",
    ),
    (
        r"executable \S+ not found|fork/exec \S+: no such file|gke-gcloud-auth-plugin.{0,80}(not found|not installed)|"
        r"gcp auth plugin has been removed",
        AccessError,
        "kubectl's auth plugin is missing: run `gcloud components install gke-gcloud-auth-plugin`, "
        "or install the package google-cloud-cli-gke-gcloud-auth-plugin.",
    ),
    (r"getting credentials", AccessError, "kubectl's auth plugin gave no token: run `gcloud auth login`."),
    (
        r"localhost:8080|no configuration has been provided|current-context is not set",
        NotConfiguredError,
        f"kubectl has no current context: run {_GET_CREDENTIALS}, or give `context`.",
    ),
    (
        r"context \S+ does not exist|context was not found|no server found for cluster|error loading config file|"
        r"invalid configuration|error in configuration",
        InputError,
        "Check `context` and KUBECONFIG: `kubectl config get-contexts` lists the contexts.",
    ),
    (
        r"\(Unauthorized\)|must be logged in|provide credentials",
        AccessError,
        f"The cluster does not accept your credentials: run `gcloud auth login`, and {_GET_CREDENTIALS}.",
    ),
    (
        r"\(Forbidden\)|is forbidden",
        AccessError,
        "Check `namespace`, or ask for a role that may get and list these, such as roles/container.viewer.",
    ),
    (r"x509:|tls: ", ApiError, f"The cluster may have been made again: run {_GET_CREDENTIALS}."),
    (
        r"Unable to connect|connection to the server|dial tcp|timeout|timed out|deadline exceeded|EOF|connection reset|"
        r"unable to handle the request|too many requests|error on the server|InternalError|ServiceUnavailable",
        TransientApiError,
        "Check `context`, the network, and the cluster's authorized networks.",
    ),
    (r"have a resource type", NotFoundError, "The cluster has no controller for that kind: check `context`."),
)


class Kubectl:
    """Threads may share it. With no context or namespace set, kubectl's own current ones count."""

    def __init__(self, query: TpuQuery, settings: Settings, deadline: Deadline, *, is_longest: bool = False) -> None:
        """A deadline that `is_longest` does not grow with the query's timeout."""
        self._is_longest = is_longest
        self._settings = settings
        self._deadline = deadline
        self.context = context = settings.get("context", query.context, check=_checked_context)
        self.namespace = namespace = settings.get("namespace", query.namespace, check=checked_namespace)
        # Each value is joined to its option, so that none can pass for another option.
        self._options = [f"--{key}={value}" for key, value in (("context", context), ("namespace", namespace)) if value]

    def get(
        self,
        resource: str,
        *,
        name: str | None = None,
        selector: str | None = None,
        fields: str | None = None,
        all_namespaces: bool = False,
    ) -> Field:
        """One kind at a time, since one that the cluster lacks would fail them all."""
        filters = [f"--{key}={value}" for key, value in (("selector", selector), ("field-selector", fields)) if value]
        words = ["get", resource, *([name] if name else []), *filters, *(["--all-namespaces"] * all_namespaces)]
        document = json_object(self.call([*words, "--output=json"]))
        if document is None:
            raise GarbledReplyError(f"kubectl printed no JSON for {resource}", "Check that kubectl works by itself.")
        return read_reply(document, resource)

    def call(self, words: Sequence[str]) -> bytes:
        arguments = self.command(words)
        try:
            done = subprocess.run(
                arguments,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env=self.environment,
                timeout=min(self._deadline.remaining, LONGEST_WAIT),
            )
        except subprocess.TimeoutExpired:
            cause = f"timed out after {self._deadline.seconds:g} s, waiting for kubectl"
            otherwise = "and try again" if self._is_longest else "or raise `timeout`"
            raise TimedOutError(cause, f"Check that the cluster can be reached from here, {otherwise}.") from None
        except OSError as error:
            raise InputError(f"{arguments[0]} cannot be run: {error.strerror}", "Install kubectl again.") from None
        if done.returncode:  # even if it has printed a list: that is empty when it was forbidden
            raise failure(done.stderr.decode(errors="replace"), done.returncode, self.context)
        return done.stdout

    def command(self, words: Sequence[str], rest: Sequence[str] = ()) -> list[str]:
        """For a caller that runs it. `rest` is a command for a container."""
        program = shutil.which("kubectl", path=self._settings.variable("PATH"))
        if program is None:
            hint = "Install it, as with `gcloud components install kubectl`; or give its saved output as `from_file`."
            raise NotConfiguredError("kubectl is not installed", hint)
        self._settings.log(f"kubectl {' '.join([*words, *self._options])}")
        return [program, *words, *self._options, *(["--", *rest] if rest else [])]

    @property
    def environment(self) -> Mapping[str, str] | None:
        return self._settings.child_environment()


def checked_namespace(namespace: str) -> str:
    if not re.fullmatch(_NAMESPACE, namespace):
        raise InputError(f"{quoted(namespace)} is not a namespace", "`kubectl get namespaces` lists them.")
    return namespace


def _checked_context(context: str) -> str:
    if not context.isprintable():
        raise InputError(f"{quoted(context)} is not a context", "`kubectl config get-contexts` lists them.")
    return context


def failure(stderr: str, status: int, context: str | None = None) -> TpuctlError:
    """kubectl's own error comes after its log's lines and any warnings, and may be followed by advice."""
    lines = [line.strip() for line in stderr.splitlines() if line.strip() and not re.match(r"[EWIF]\d{4} ", line)]
    errors = [line for line in lines if re.match(r"error|unable|the connection", line, re.IGNORECASE)]
    said = (errors or lines or [f"exit status {status}"])[-1]
    for text in (said, stderr):
        for pattern, kind, hint in _FAILURES:
            if re.search(pattern, text, re.IGNORECASE):
                return kind(f"kubectl failed: {said}", hint.replace(_GET_CREDENTIALS, _getting_credentials(context)))
    return ApiError(f"kubectl failed: {said}", "Check that kubectl works by itself; `Settings.log` shows each call.")


def _getting_credentials(context: str | None) -> str:
    """gcloud names a context after the cluster's project, location and name."""
    if not (match := re.fullmatch("gke_([^_]+)_([^_]+)_([^_]+)", context or "")):
        return _GET_CREDENTIALS
    place = "--location", match[2], "--project", match[1]
    return command("gcloud", "container", "clusters", "get-credentials", match[3], *place)
