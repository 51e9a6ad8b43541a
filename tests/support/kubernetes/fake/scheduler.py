"""The scheduler: taints, node selectors, chips, and required affinity between pods."""

from collections import Counter

from tests.support.kubernetes.fake.admission import chips_of
from tests.support.kubernetes.fake.store import Unknown
from tests.support.kubernetes.pools import GKE, TPU
from tests.support.kubernetes.rest import has_ended, is_deleted, name_of, with_condition


def schedule(store):
    nodes = {name_of(node): node for node in store.all("Node")}
    pods = [pod for pod in store.all("Pod") if not has_ended(pod)]
    placed = [(pod, nodes[pod["spec"]["nodeName"]]) for pod in pods if "nodeName" in pod["spec"]]
    for pod in (pod for pod in pods if "nodeName" not in pod["spec"]):
        if is_deleted(pod):
            store.patch(pod, {"status": {"phase": "Failed"}})
            continue
        objections = dict(zip(nodes, _objections(pod, nodes.values(), placed), strict=True))
        if free := [nodes[name] for name, objection in objections.items() if not objection]:
            # The emptiest pool, so that a Job with no affinity is split, as it is in a real cluster.
            load = Counter(_label(node, f"{GKE}nodepool") for _, node in placed)
            node = min(free, key=lambda node: load[_label(node, f"{GKE}nodepool")])
            changes = {"spec": {"nodeName": name_of(node)}, "status": with_condition(pod["status"], "PodScheduled")}
            placed.append((store.patch(pod, changes), node))
        else:
            causes = ", ".join(sorted(f"{count} {why}" for why, count in Counter(objections.values()).items()))
            why = {"reason": "Unschedulable", "message": f"0/{len(nodes)} nodes are available: {causes}."}
            store.patch(pod, {"status": with_condition(pod["status"], "PodScheduled", "False", **why)})


def _objections(pod, nodes, placed):
    """For each node, the first reason why the pod cannot go there, or None."""
    spec, used = pod["spec"], Counter()
    if "nodeAffinity" in spec.get("affinity", {}):
        raise Unknown("node affinity")
    for other, node in placed:
        used[name_of(node)] += chips_of(other)
    together, apart = (list(_places(pod, kind, placed)) for kind in ("podAffinity", "podAntiAffinity"))
    for node in nodes:
        if taint := next((each for each in node["spec"]["taints"] if not _tolerates(spec, each)), None):
            yield f"node(s) had untolerated taint {{{taint['key']}: {taint.get('value', '')}}}"
        elif not spec.get("nodeSelector", {}).items() <= node["metadata"]["labels"].items():
            yield "node(s) didn't match Pod's node affinity/selector"
        elif used[name_of(node)] + chips_of(pod) > int(node["status"]["allocatable"][TPU]):
            yield f"Insufficient {TPU}"
        elif any(_label(node, key) not in found if found else not is_one for key, found, is_one in together):
            yield "node(s) didn't match pod affinity rules"
        elif any(_label(node, key) in found for key, found, _ in apart):
            yield "node(s) didn't match pod anti-affinity rules"
        else:
            yield None


def _places(pod, kind, placed):
    """For each term: its node label, the values that it has where the chosen pods are, and if this pod is chosen."""
    for term in pod["spec"].get("affinity", {}).get(kind, {}).get("requiredDuringSchedulingIgnoredDuringExecution", []):
        key, selector = term["topologyKey"], term["labelSelector"]
        yield key, {_label(node, key) for other, node in placed if _selects(selector, other)}, _selects(selector, pod)


def _selects(selector, pod):
    def holds(test):
        value, operator = _label(pod, test["key"]), test["operator"]
        is_there = value in test["values"] if operator in ("In", "NotIn") else value is not None
        return is_there == (operator in ("In", "Exists"))

    are_equal = all(_label(pod, key) == value for key, value in selector.get("matchLabels", {}).items())
    return are_equal and all(map(holds, selector.get("matchExpressions", [])))


def _tolerates(spec, taint):
    return any(
        each.get("key", taint["key"]) == taint["key"]
        and each.get("effect", taint["effect"]) == taint["effect"]
        and (each.get("operator") == "Exists" or each.get("value") == taint.get("value"))
        for each in spec.get("tolerations", [])
    )


def _label(item, key):
    return item["metadata"].get("labels", {}).get(key)
