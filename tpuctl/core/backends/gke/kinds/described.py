"""What the reader of each kind is given."""

from collections.abc import Sequence
from typing import NamedTuple

from tpuctl.core.backends.gke.names import Name
from tpuctl.core.backends.gke.pods import ClaimReader, Pod, Template
from tpuctl.core.backends.gke.related import Related
from tpuctl.core.inputs.fields import Field


class Described(NamedTuple):
    """A workload, as far as it can be seen."""

    name: Name
    owner: Field | None
    pods: Sequence[Pod]
    namespace: str | None
    related: Related
    claims: ClaimReader

    def template(self, record: Field) -> Template:
        return Template(record, self.claims)

    def own(self, labels: Field, uid_label: str) -> bool:
        """False for the labels of what an earlier owner of the same name has left."""
        uid = self.owner["metadata"]["uid"].optional_text() if self.owner else None
        return not uid or labels[uid_label].optional_text() in (uid, None)
