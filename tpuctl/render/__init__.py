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
    **_table_and_documents("cluster"),
    "hosts": Format("fan_out:hosts"),
    "cluster-spec": Format("cluster:cluster_spec", is_for_launch=True),
    "tf-config": Format("cluster:tf_config_json", is_for_launch=True, for_one_worker=True),
    "env": Format("cluster:env", is_for_launch=True, for_one_worker=True),
    "dotenv": Format("cluster:dotenv", is_for_launch=True, for_one_worker=True),
    "ssh-config": Format("fan_out:ssh_config"),
    "ansible": Format("fan_out:ansible"),
}
LIST_FORMATS = {**_table_and_documents("listing"), "csv": Format("listing:csv"), "names": Format("listing:names")}
ASSIGN_FORMATS = {
    **_table_and_documents("assignment"),
    "grid": Format("grid:grid"),
    "svg": Format("svg:svg"),
    "csv": Format("assignment:csv"),
    "ids": Format("assignment:ids"),
    "inputs": Format("exports:inputs", "json", binds_tasks=True),
    "tpu-replicate": Format("exports:tpu_replicate", "json", binds_tasks=True, needs_whole=True),
    "tpu-replicate-2017": Format("exports:tpu_replicate_2017", "json", binds_tasks=True, needs_whole=True),
    "xla-text": Format("exports:xla_as_text", needs_whole=True),
    "xla-proto": Format("exports:xla_as_proto", is_binary=True, needs_whole=True),
    "topology-proto": Format("exports:topology_as_proto", is_binary=True, binds_tasks=True, needs_whole=True),
}
COMPARE_FORMATS = _table_and_documents("comparison")
VERIFY_FORMATS = _table_and_documents("report")
LEASE_FORMATS = {
    "ordinal": Format("lease:ordinal"),
    "json": Format("lease:document", "json"),
    "env": Format("lease:env"),
    "dotenv": Format("lease:dotenv"),
}
CORES_FORMATS = _table_and_documents("cores")
