"""The surroundings in which the sources look for a TPU."""

from dataclasses import replace
from functools import cached_property

from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.cluster.targets import ALL_ZONES, Target, checked_project, checked_zone, split_name
from tpuctl.core.deadline import Deadline
from tpuctl.core.errors import InputError
from tpuctl.core.gcp.metadata import Metadata
from tpuctl.core.inputs.fields import Field
from tpuctl.core.inputs.files import InputFile, read_file
from tpuctl.core.limits import MAX_SLICES
from tpuctl.core.settings import Log, Settings, ignore

DEFAULT_TIMEOUT = 60
DEFAULT_WAIT = 30 * 60


class Lookup:
    """One query in progress: its deadline, and what has been read so far."""

    def __init__(self, query: TpuQuery, settings: Settings | None = None, progress: Log = ignore) -> None:
        self.query = query
        self.settings = settings or Settings()
        self.progress = progress
        self.deadline = Deadline(query.timeout or (DEFAULT_WAIT if query.wait else DEFAULT_TIMEOUT))
        self.metadata = Metadata(self.settings, self.deadline)

    @cached_property
    def file(self) -> InputFile | None:
        path = self.query.from_file
        return None if path is None else self.deadline.run(lambda: read_file(path), f"reading {path}")

    @cached_property
    def given(self) -> list[Target]:
        """The names that were given, with aliases expanded."""
        names = [self.query.names] if isinstance(self.query.names, str) else self.query.names
        targets = [target for name in names for target in self._expanded(name)]
        if len(targets) > MAX_SLICES:
            raise InputError(f"{len(targets):,} names are past the limit of {MAX_SLICES:,} slices", "Give fewer.")
        return targets

    @cached_property
    def targets(self) -> list[Target]:
        """The names given, or else the one in TensorFlow's variables."""
        if self.given:
            return self.given
        for variable in ("KUBE_GOOGLE_CLOUD_TPU_ENDPOINTS", "TPU_NAME"):
            name = self.settings.variable(variable)
            if name and name != "local":  # what TPU VM images set, to mean this machine
                self.settings.log(f"name {name}: from {variable}")
                return self._expanded(name)
        if not (text := self.settings.variable("TPU_CONFIG")):
            return []
        config = InputFile("TPU_CONFIG", text.encode(errors="replace")).document()
        self.settings.log(f"name {config['tpu_node_name'].text()}: from TPU_CONFIG")
        return [self._within(config["tpu_node_name"].text(), config, "TPU_CONFIG")]

    def project(self) -> str:
        project = self._default("project")
        if not project:
            raise InputError("no project is set", "Give --project, set TPUCTL_PROJECT, or put one in the config.")
        return checked_project(project)

    def zone(self) -> str:
        return checked_zone(self._default("zone") or ALL_ZONES)

    def _default(self, name: str) -> str | None:
        value = self.settings.get(name, getattr(self.query, name))
        if not value and (value := self.metadata.project() if name == "project" else self.metadata.zone()):
            self.settings.log(f"{name} {value}: from this VM's metadata")
        return value

    def _expanded(self, name: str) -> list[Target]:
        config = self.settings.config
        alias = config.clusters.get(name.strip().lower()) if config else None
        if alias is None:
            return [split_name(name, self.query.queued_resource)]
        place = Field({"project": alias.project, "zone": alias.zone}, "the config")
        return [self._within(member, place, f"the alias {name}", alias.queued_resource) for member in alias.names]

    def _within(self, name: str, place: Field, source: str, queued: bool = False) -> Target:
        """A name whose project and zone may stand beside it; a flag or a variable of ours still wins."""
        target = split_name(name, queued or self.query.queued_resource)
        project, zone = (
            self.settings.get(key, getattr(self.query, key), (place[key].text(), source)) if place[key] else None
            for key in ("project", "zone")
        )
        return replace(target, project=target.project or project, zone=target.zone or zone)
