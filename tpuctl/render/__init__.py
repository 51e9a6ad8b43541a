"""Values in, text or bytes out. A format is a function, named here and imported when it is chosen."""

import importlib
from typing import Any, NamedTuple


class Format(NamedTuple):
    function: str  # module:name, under this package
    encoding: str = ""  # json or yaml, where the function gives a document and not text
    is_binary: bool = False
    is_for_launch: bool = False
    for_one_worker: bool = False
    binds_tasks: bool = False
    needs_whole: bool = False

    def render(self, *values: Any) -> str | bytes:
        module, _, name = self.function.partition(":")
        output: str | bytes = getattr(importlib.import_module(f"{__name__}.{module}"), name)(*values)
        return Format(f"documents:to_{self.encoding}").render(output) if self.encoding else output


def _table_and_documents(module: str) -> dict[str, Format]:
    return {
        "table": Format(f"{module}:table"),
        "json": Format(f"{module}:document", "json"),
        "yaml": Format(f"{module}:document", "yaml"),
    }


# The first format of each command is its default.
RESOLVE_FORMATS = {
    **_table_and_documents("cluster.workers"),
    "hosts": Format("cluster.fan_out:hosts"),
    "cluster-spec": Format("cluster.workers:cluster_spec", is_for_launch=True),
    "tf-config": Format("cluster.workers:tf_config_json", is_for_launch=True, for_one_worker=True),
    "env": Format("cluster.workers:env", is_for_launch=True, for_one_worker=True),
    "dotenv": Format("cluster.workers:dotenv", is_for_launch=True, for_one_worker=True),
    "ssh-config": Format("cluster.fan_out:ssh_config"),
    "ansible": Format("cluster.fan_out:ansible"),
}
LIST_FORMATS = {
    **_table_and_documents("cluster.listing"),
    "csv": Format("cluster.listing:csv"),
    "names": Format("cluster.listing:names"),
}
ASSIGN_FORMATS = {
    **_table_and_documents("placement.assignment"),
    "grid": Format("placement.grid:grid"),
    "svg": Format("placement.svg:svg"),
    "csv": Format("placement.assignment:csv"),
    "ids": Format("placement.assignment:ids"),
    "inputs": Format("placement.exports:inputs", "json", binds_tasks=True),
    "tpu-replicate": Format("placement.exports:tpu_replicate", "json", binds_tasks=True, needs_whole=True),
    "tpu-replicate-2017": Format("placement.exports:tpu_replicate_2017", "json", binds_tasks=True, needs_whole=True),
    "xla-text": Format("placement.exports:xla_as_text", needs_whole=True),
    "xla-proto": Format("placement.exports:xla_as_proto", is_binary=True, needs_whole=True),
    "topology-proto": Format("placement.exports:topology_as_proto", is_binary=True, binds_tasks=True, needs_whole=True),
}
COMPARE_FORMATS = _table_and_documents("placement.comparison")
VERIFY_FORMATS = _table_and_documents("placement.report")
LEASE_FORMATS = {
    "ordinal": Format("leases:ordinal"),
    "json": Format("leases:document", "json"),
    "env": Format("leases:env"),
    "dotenv": Format("leases:dotenv"),
}
CORES_FORMATS = _table_and_documents("cores")
