"""The chips that a pod gets through dynamic resource allocation. Only the devices' class says that they are TPUs."""

from collections.abc import Iterator

from tpuctl.core.backends.gke.pods import ALL_CHIPS
from tpuctl.core.backends.gke.related import CLAIM_TEMPLATES, CLAIMS, Related
from tpuctl.core.base.limits import MAX_HOST_CHIPS
from tpuctl.core.inputs.fields import Field

_DEVICE_CLASS = "tpu.google.com"


class Claims:
    """Those of one namespace. `unread` has the names of the claims and templates that were needed and not found."""

    def __init__(self, related: Related, namespace: str | None) -> None:
        self.unread: set[str] = set()
        self._related = related
        self._namespace = namespace
        self._by_name: dict[str, dict[str | None, Field]] = {}

    def __call__(self, pod: Field) -> list[int | None]:
        """The chips of each container. Containers that share a claim share its chips, so the first one has them."""
        entries = {entry["name"].text(): entry for entry in pod["spec"]["resourceClaims"].items()}
        taken: set[tuple[str, str | None]] = set()
        chips: list[int | None] = []
        for container in pod["spec"]["containers"].items():
            counts = []
            for use in container["resources"]["claims"].items():
                claim = use["name"].text()
                for request, count in _tpu_requests(self._spec(pod, entries[claim]) if claim in entries else None):
                    if use["request"].optional_text() in (None, request) and (claim, request) not in taken:
                        taken.add((claim, request))
                        counts.append(count)
            chips.append(sum(counts) if counts else None)
        return chips

    def _spec(self, pod: Field, entry: Field) -> Field | None:
        """A template may be deleted while the claims that were made from it live on."""
        template, claim = entry["resourceClaimTemplateName"].optional_text(), entry["resourceClaimName"].optional_text()
        if template and (found := self._named(CLAIM_TEMPLATES, template)):
            return found["spec"]["spec"]
        for made in pod["status"]["resourceClaimStatuses"].items():
            if made["name"].value == entry["name"].value:
                claim = claim or made["resourceClaimName"].optional_text()
        if claim and (found := self._named(CLAIMS, claim)):
            return found["spec"]
        self.unread.add(template or claim or entry["name"].text())
        return None

    def _named(self, resource: str, name: str) -> Field | None:
        if resource not in self._by_name:
            found = self._related.find(resource, self._namespace)
            self._by_name[resource] = {each["metadata"]["name"].optional_text(): each for each in found}
        return self._by_name[resource].get(name)


def _tpu_requests(spec: Field | None) -> Iterator[tuple[str | None, int]]:
    """The name and the chips of each. Before v1beta2 a request had no `exactly`, but held those fields itself."""
    for request in spec["devices"]["requests"].items() if spec else ():
        choices = request["firstAvailable"].items() or [request["exactly"] or request]
        if all(choice["deviceClassName"].optional_text() == _DEVICE_CLASS for choice in choices):
            mode, count = choices[0]["allocationMode"].optional_text() or "", choices[0]["count"]
            chips = ALL_CHIPS if mode.lower() == "all" else count.integer(1, MAX_HOST_CHIPS) if count else 1
            yield request["name"].optional_text(), chips
