"""The SSH options of a call, from its arguments, the variables and the config."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from tpuctl.core.base import arguments
from tpuctl.core.base.errors import InputError, coming_from, quoted, suggest
from tpuctl.core.settings import Settings
from tpuctl.core.ssh import ROUTES

Setting = tuple[str, str]  # a keyword of ssh_config, and its value as that file would have it


@dataclass(frozen=True, kw_only=True)
class SshOptions:
    """The SSH options of the commands. What is None is left to the settings, gcloud's defaults and the ssh config.

    `ssh_options` are each KEYWORD=VALUE, and `ssh_route` is "internal", "external" or "iap". ssh itself runs with this
    process's variables.
    """

    ssh_user: str | None = None
    ssh_key: str | None = None
    ssh_port: int | None = None
    ssh_options: Sequence[str] = ()
    ssh_route: str | None = None

    def __post_init__(self) -> None:
        text, optional = arguments.text, arguments.optional
        arguments.check_fields(
            self,
            ssh_user=optional(text),
            ssh_key=optional(arguments.path),
            ssh_route=optional(text),
            ssh_port=optional(arguments.port),
            ssh_options=arguments.sequence_of(text),
        )

    def completed(self, settings: Settings) -> "SshOptions":
        """Checked, and filled in from the settings. ssh takes a keyword's first value, so the caller's come first."""
        port = settings.get("ssh_port", None if self.ssh_port is None else str(self.ssh_port), check=_checked_port)
        with coming_from("the config"):
            configured = [_checked_option(each) for each in (settings.config.ssh_options if settings.config else ())]
        return SshOptions(
            ssh_user=settings.get("ssh_user", self.ssh_user, check=checked_user),
            ssh_key=settings.get("ssh_key", self.ssh_key, check=_checked_key),
            ssh_port=int(port) if port else None,
            ssh_options=(*map(_checked_option, self.ssh_options), *configured),
            ssh_route=settings.get("ssh_route", self.ssh_route, check=_checked_route),
        )

    @property
    def extra_settings(self) -> list[Setting]:
        return [(keyword, value) for keyword, _, value in (option.partition("=") for option in self.ssh_options)]


def checked_user(user: str) -> str:
    if not re.fullmatch(r"\w[\w.@-]{0,127}", user, re.ASCII):
        raise InputError(f"{quoted(user)} is not a user name", "Use letters, digits, and . _ - or @ after the first.")
    return user


def path_value(path: str) -> str:
    """A path as a setting's value, in which ssh would split at spaces and expand %.

    >>> print(path_value("/keys/100% mine"))
    "/keys/100%% mine"
    """
    if not path.isprintable() or re.search(r'["\\]|\$\{', path):
        raise InputError(f"ssh cannot take the path {quoted(path)}", "Use one with no quote, backslash or ${ in it.")
    escaped = path.replace("%", "%%")
    return escaped if re.fullmatch(r"[\w./%+@-]+", escaped) else f'"{escaped}"'


def _checked_key(path: str) -> str:
    """The public half is enough where an agent holds the key."""
    whole = os.path.abspath(os.path.expanduser(path))
    if not (os.path.isfile(whole) or os.path.isfile(f"{whole}.pub")):
        raise InputError(f"there is no key file {path}", "Check the path, or leave out `ssh_key` to use gcloud's key.")
    return whole


def _checked_port(text: str) -> str:
    if not re.fullmatch(r"[0-9]{1,5}", text) or not 0 < int(text) < 65536:
        raise InputError(f"{quoted(text)} is not a port", "Give a number from 1 to 65535.")
    return text


def _checked_route(route: str) -> str:
    if route.lower() not in ROUTES:
        raise InputError(f"{quoted(route)} is not a route to the workers", suggest(route, ROUTES))
    return route.lower()


def _checked_option(option: str) -> str:
    """A line break, or one of the keywords that open a section, would make an ssh config say something else."""
    match = re.fullmatch(r"\s*([A-Za-z][A-Za-z0-9]*)\s*[= ]\s*(\S.*?)\s*", option)
    if not match or not match[2].isprintable() or match[1].lower() in ("host", "match", "include"):
        raise InputError(f"{quoted(option)} is not an ssh option", "Write KEYWORD=VALUE, as in ProxyJump=bastion.")
    return f"{match[1]}={match[2]}"
