"""What the metadata of a TPU VM says of its slice, whether the Cloud TPU API or Compute Engine made it."""

from functools import cached_property

from tpuctl.core.cluster.model import Tpu
from tpuctl.core.cluster.sources.base import Observation
from tpuctl.core.cluster.sources.this_machine.own_slice import own_slice, read_workers
from tpuctl.core.errors import advising
from tpuctl.core.gcp.metadata import METADATA, Metadata
from tpuctl.core.hardware import runtime_vars
from tpuctl.core.inputs.fields import Field

# torch_xla reads these from tpu-env, in just this spelling.
_READ_BY_TORCH = {"ACCELERATOR_TYPE", "WORKER_ID", runtime_vars.PROCESS_BOUNDS, runtime_vars.CHIPS_PER_PROCESS_BOUNDS}


class Vm:
    """Calling it with one of the runtime's names gives the metadata's value for that."""

    def __init__(self, metadata: Metadata) -> None:
        self._metadata = metadata

    def __call__(self, name: str) -> Field:
        if name == runtime_vars.ACCELERATOR_TYPE and (stated := self._attribute("accelerator-type")):
            return stated
        # A Cloud TPU's keys have no TPU_ before them, and some of Compute Engine's do.
        short_name = "WRAP" if name == runtime_vars.WRAP else name.removeprefix("TPU_")
        return self._entry(short_name if short_name in self._tpu_env else name)

    @cached_property
    def observation(self) -> Observation | None:
        """None on any other machine."""
        endpoints = self._attribute("worker-network-endpoints")
        if not endpoints:
            return None
        # An endpoint is `NAME:ID:ADDRESS`, or a bare host name.
        parts = [endpoint.strip().split(":", 2) for endpoint in endpoints.text().split(",")]
        addresses = [each[-1] for each in parts]
        name = (self._attribute("instance-id") or self._entry("NODE_ID")).optional_text()
        serves_torch = all(len(each) == 3 for each in parts) and self._tpu_env.keys() >= _READ_BY_TORCH
        with advising("Name the TPU, or give `from_file`."):
            tpu = Tpu(
                workers=read_workers(endpoints, addresses),
                name=None if name is None or name.isdigit() else name,
                project=self._entry("CONSUMER_PROJECT_ID").optional_text() or self._metadata.project(),
                zone=self._entry("ZONE").optional_text() or self._metadata.zone(),
                is_in_multislice=self(runtime_vars.MEGASCALE_NUM_SLICES).optional_text() not in (None, "1"),
                vm_metadata="complete" if serves_torch else "incomplete",
            )
            return own_slice(tpu, self._worker_number(addresses), self)

    @property
    def project_number(self) -> str | None:
        return self._entry("CONSUMER_PROJECT_NUMBER").optional_text()

    def _worker_number(self, addresses: list[str]) -> Field:
        usual = self._attribute("agent-worker-number")
        if stated := usual or self._attribute("worker-id") or self(runtime_vars.WORKER_ID):
            return stated
        own_name, names = self._metadata.get("instance/name"), [address.partition(".")[0] for address in addresses]
        return usual.with_value(names.index(own_name)) if own_name and own_name in names else usual

    @cached_property
    def _tpu_env(self) -> dict[str, str]:
        return runtime_vars.parse_tpu_env(self._attribute("tpu-env").optional_text() or "")

    def _attribute(self, name: str) -> Field:
        return Field(self._metadata.get(f"instance/attributes/{name}"), METADATA, name)

    def _entry(self, key: str) -> Field:
        return Field(self._tpu_env.get(key), METADATA, f"tpu-env.{key}")
