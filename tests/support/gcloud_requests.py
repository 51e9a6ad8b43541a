"""Comparing our requests with gcloud's: its arguments as ours, and what may differ between the two."""

import copy

_RENAMED = {
    "--accelerator-type": "-t",
    "--type": "-t",
    "--version": "--runtime-version",
    "--labels": "--label",
    "--node-count": "--slices",
    "--valid-until-duration": "--valid-for",
    "--max-run-duration": "--flex-start",
    "--shielded-secure-boot": "--secure-boot",
}
_IMPLIED = ("--quiet", "--node-id", "--node-prefix", "--provisioning-model")
# What tpuctl has no flag for. A request's other parts are still compared without its window.
NOT_OFFERED, _WINDOWS = ("--preemptible", "--guaranteed"), ("--valid-after-time", "--valid-until-time")


def as_our_arguments(theirs):
    """For a gcloud command that creates something."""
    ours = ["create", "q", *(["--no-queue"] if "tpu-vm" in theirs else [])]
    ours += ["--api-version", "v2alpha1"] if theirs[0] == "alpha" and "--max-run-duration=4h" not in theirs else []
    for word in theirs[theirs.index("create") + 2 :]:
        flag, _, value = word.partition("=")
        if flag == "--metadata":
            ours += [part for pair in value.split(",") for part in (flag, pair)]
        elif flag not in (*_IMPLIED, *_WINDOWS) and not (flag == "--reserved" and "--reservation=res" in theirs):
            ours += [_RENAMED.get(flag, flag), *filter(None, [value])]
    return ours


def comparable(method, path, query, body):
    """Without our labels and `requestId`, and with every name as q: gcloud names a node apart from its request."""
    query = {key: "q" if key.endswith("Id") else str(value).lower() for key, value in query.items()}
    body = copy.deepcopy(body or {})
    body.get("queueingPolicy", {}).pop("validInterval", None)
    if body.get("queueingPolicy") == {}:
        del body["queueingPolicy"]
    for spec in body.get("tpu", {}).get("nodeSpec", [{"node": body}]):
        labels = spec["node"].pop("labels", {})
        spec["node"]["labels"] = {key: value for key, value in labels.items() if not key.startswith("tpuctl-")}
        if several := spec.get("multisliceParams") or spec.get("multiNodeParams"):
            several["nodeIdPrefix"] = "q"
        else:
            spec["nodeId"] = "q"
    return method, path, {key: value for key, value in query.items() if key not in ("alt", "requestId")}, body
