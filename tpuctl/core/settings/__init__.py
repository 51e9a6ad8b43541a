"""Settings, and where each comes from: an argument, a variable, the config, then gcloud.

Files are read on first need, so that a call which needs no setting reads none.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from tpuctl.core.base import arguments
from tpuctl.core.base.errors import InputError, coming_from
from tpuctl.core.base.limits import MAX_CONFIG_BYTES
from tpuctl.core.base.messages import Listener, detail, warn

if TYPE_CHECKING:
    from configparser import ConfigParser

    from tpuctl.core.settings.config import Config

Candidate = tuple[str | None, str]  # a value, and where it came from

_GCLOUD_PROPERTIES = {"project": ("core", "project"), "zone": ("compute", "zone")}


class Settings:
    """The surroundings of a call: its config file, a mapping in place of `os.environ`, and a `log` for `-v`'s lines."""

    def __init__(
        self,
        config_path: str | os.PathLike[str] | None = None,
        environ: Mapping[str, str] | None = None,
        log: Listener = detail,
    ) -> None:
        if environ is not None:
            # Only checked, and not copied: a caller may change its own mapping later, as it may os.environ.
            arguments.mapping_of(arguments.optional(arguments.text))("environ", environ)
        self.environ = os.environ if environ is None else environ
        self.log = arguments.function("log", log)
        self._has_warned_of_gcloud = False
        self._taken: dict[str, set[str]] = {}
        self._config_path = arguments.optional(arguments.path)("config_path", config_path)

    def variable(self, name: str) -> str | None:
        """A variable's value. An empty one counts as unset."""
        return (self.environ.get(name) or "").strip() or None

    def child_environment(self) -> dict[str, str]:
        """For a program that is started. A caller's own mapping may have None for what is unset."""
        return {name: value for name, value in self.environ.items() if value is not None}

    def get(
        self,
        name: str,
        flag: str | None = None,
        context: Candidate = (None, ""),
        check: Callable[[str], str] = str,
    ) -> str | None:
        """The setting `name`, from the first place that has it, as `check` returns it.

        `flag` is the caller's own argument. `context` is what an alias or the TPU's own variable says, which outranks
        the config's general value.
        """
        for candidate in self._candidates(name, flag, context):
            if value := self.take(name, candidate, check):
                return value
        return None

    def take(self, name: str, candidate: Candidate, check: Callable[[str], str] = str) -> str | None:
        """A candidate's value if it has one. The log and any error say where it came from."""
        value, origin = candidate
        if not value:
            return None
        with coming_from(origin):
            checked = check(value)
        self.log(f"{name} {value}: from {origin}")
        self._taken.setdefault(name, set()).add(checked)
        return checked

    def taken(self, name: str) -> str | None:
        """The value that was used for a setting. None if it was never needed, or differed from one TPU to another."""
        values = list(self._taken.get(name, ()))
        return values[0] if len(values) == 1 else None

    @cached_property
    def config(self) -> "Config | None":
        """None where no file is named and the usual one does not exist."""
        named = self._config_path or self.variable("TPUCTL_CONFIG")
        path = named or os.path.join(self.config_home, "tpuctl", "config.yaml")
        if not named and not os.path.exists(path):
            return None
        from tpuctl.core.inputs.files import read_file
        from tpuctl.core.settings.config import parse_config

        self.log(f"config: {path}")
        return parse_config(read_file(path, MAX_CONFIG_BYTES))

    def check_named_config(self) -> None:
        """A config that was asked for by name is read even if no setting is needed from it."""
        if self._config_path is not None and not self._config_path.strip():
            raise InputError("`config_path` is empty", "Give it a file, or leave it out.")
        if self._config_path or self.variable("TPUCTL_CONFIG"):
            _ = self.config

    @property
    def gcloud_folder(self) -> str:
        parent = self.variable("APPDATA") if os.name == "nt" else None
        return self.variable("CLOUDSDK_CONFIG") or os.path.join(parent or self._dot_config(), "gcloud")

    @property
    def home(self) -> str:
        return self.variable("HOME") or os.path.expanduser("~")

    @property
    def state_home(self) -> str:
        """Where this user's programs keep what they have learnt."""
        folder = self.variable("XDG_STATE_HOME")
        return folder if folder and os.path.isabs(folder) else os.path.join(self.home, ".local", "state")

    def _dot_config(self) -> str:
        return os.path.join(self.home, ".config")

    @property
    def config_home(self) -> str:
        folder = self.variable("APPDATA" if os.name == "nt" else "XDG_CONFIG_HOME")
        return folder if folder and os.path.isabs(folder) else self._dot_config()

    def _candidates(self, name: str, flag: str | None, context: Candidate) -> Iterator[Candidate]:
        parameter = f"`{name}`"
        if flag is not None and not flag.strip():
            raise InputError(f"{parameter} is empty", "Give it a value, or leave it out.")
        yield flag and flag.strip(), parameter
        yield self.variable(f"TPUCTL_{name.upper()}"), f"TPUCTL_{name.upper()}"
        yield context
        if self.config:
            yield self.config.settings.get(name), "the config"
        if name in _GCLOUD_PROPERTIES:
            yield self.gcloud_property(*_GCLOUD_PROPERTIES[name], is_essential=True)

    def gcloud_property(self, section: str, key: str, *, is_essential: bool = False) -> Candidate:
        """A property from its CLOUDSDK variable, or else from gcloud's active configuration.

        A configuration that cannot be read is only a warning, unless the property `is_essential`.
        """
        variable = f"CLOUDSDK_{section}_{key}".upper()
        if value := self.variable(variable):
            return value, variable
        try:
            active, properties = self._gcloud_configuration
        except InputError as error:
            if is_essential:
                raise
            if not self._has_warned_of_gcloud:
                self._has_warned_of_gcloud = True
                warn(f"{error}; its proxy, certificates and other properties are not used")
            return None, ""
        value = properties.get(section, key, fallback=None) if properties else None
        return value or None, f"gcloud's configuration {active}"

    @cached_property
    def _gcloud_configuration(self) -> "tuple[str, ConfigParser | None]":
        """Its name and content. The files are read because running gcloud takes a second."""
        active = self.variable("CLOUDSDK_ACTIVE_CONFIG_NAME") or self._gcloud_file("active_config").strip() or "default"
        text = self._gcloud_file("configurations", f"config_{active}")
        if not text:
            return active, None
        import configparser

        parser = configparser.ConfigParser(interpolation=None)
        try:
            parser.read_string(text, f"config_{active}")
        except configparser.Error as error:
            cause = f"gcloud's configuration {active} cannot be read: {str(error).splitlines()[0]}"
            raise InputError(cause, "Correct it, or give `project` and `zone`.") from None
        return active, parser

    def _gcloud_file(self, *parts: str) -> str:
        from tpuctl.core.inputs.files import read_file

        path = os.path.join(self.gcloud_folder, *parts)
        return read_file(path, MAX_CONFIG_BYTES).text() if os.path.exists(path) else ""
