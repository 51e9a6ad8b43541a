"""Completing the commands in a message, so that from a fresh shell they act on what this run acted on.

The library writes `tpuctl logs NAME --job 7`. This puts the TPU's name there, and adds each option that it takes to
find and reach that TPU again, as far as `logs` has it.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import click

from tpuctl.cli.base import Invocation
from tpuctl.core.base.errors import COMMAND, SHELL_WORD, shell_line
from tpuctl.core.cluster import GKE
from tpuctl.render.flags import FLAGS

_NAME = "NAME"
_OF_NAMES = ("from_file", "queued_resource", "source")
_ON_GOOGLE = ("project", "zone", "api_endpoint", "compute_endpoint", "api_version", "discovery_url", "no_auth")
_ON_GKE = ("context", "namespace")
_FOR_SSH = ("ssh_user", "ssh_key", "ssh_port", "ssh_options", "ssh_route")
_FROM_ANYWHERE = ("project", "zone", *_ON_GKE)  # a variable or a default gave these, and another shell may have others
_PATHS = ("from_file", "discovery_url", "ssh_key", "config_path")
_FREE_TEXT = r"(?i)\s*(\w*command|setenv)\b"  # the options of ssh whose values may hold a password


def with_whole_commands(message: str, invocation: Invocation, commands: Mapping[str, click.Command]) -> str:
    def whole(match: re.Match[str]) -> str:
        words = re.findall(SHELL_WORD, match[1])
        cut = words.index("--") if "--" in words else len(words)
        own, rest = words[:cut], words[cut:]
        if not (parameters := _needed(own, commands)):
            return match[0]
        options = [word for name in parameters for word in _option(name, invocation, own)]
        line = " ".join(filter(None, [*(_named(word, invocation) for word in own), shell_line(*options), *rest]))
        given = invocation.ssh_options.get("ssh_options", ()) if "ssh_options" in parameters else ()
        withheld = dict.fromkeys(found[1] for each in given if (found := re.match(_FREE_TEXT, each)))
        return f"`{line}`" + (f" (with your ssh option {' and '.join(withheld)})" if withheld else "")

    return re.sub(COMMAND, whole, message)


def _needed(words: Sequence[str], commands: Mapping[str, click.Command]) -> list[str]:
    """The parameters that bear on a command, and that it has an option for."""
    program, name, *arguments = [*words, "", ""]
    if program == "kubectl" and name in ("get", "describe"):
        return ["context"] if "namespaces" in arguments else list(_ON_GKE)
    if program != "tpuctl" or name not in commands or {"--help", "--from", "--program"} & set(arguments):
        return []
    flags = {flag for parameter in commands[name].params for flag in parameter.opts}
    if "--state-dir" in flags:  # the library has named the ledger
        return ["accelerator_type", "config_path"] if name == "cores" else []
    if "--project" not in flags:
        return []
    if _has_name(arguments[0]):
        wanted = [*_OF_NAMES, *_ON_GOOGLE, *_ON_GKE]
    elif ("--source", GKE) in pairwise(arguments) or "/" in arguments[0]:
        wanted = list(_ON_GKE)
    else:
        wanted = [*_ON_GOOGLE, *(_ON_GKE if "--all" in arguments else ())]
    if name == "zones" or {"--all", "--all-zones"} & set(arguments):  # these are to show the other zones
        wanted.remove("zone")
    has_logins = "--ssh-user" in flags and name != "resolve"
    return [*(each for each in wanted if FLAGS[each] in flags), *(_FOR_SSH if has_logins else ()), "config_path"]


def _has_name(word: str) -> bool:
    return word.partition(":")[0] == _NAME


def _named(word: str, invocation: Invocation) -> str:
    """With no name, the command takes the whole file or this machine's own TPU, as this run did."""
    if not _has_name(word):
        return word
    names = invocation.query_options.get("names") or list(filter(None, [invocation.taken("name")]))
    return shell_line(*names) if word == _NAME else shell_line(",".join(names) + word.removeprefix(_NAME))


def _option(name: str, invocation: Invocation, present: Sequence[str]) -> Iterator[object]:
    value = _value(name, invocation)
    if not value or FLAGS.get(name) in present:
        return
    if name == "ssh_route":
        yield f"--{value}"
    elif value is True:
        yield FLAGS[name]
    else:
        for each in value if isinstance(value, tuple) else [value]:
            if not _may_be_secret(name, str(each)):
                yield from (FLAGS[name], _from_any_folder(str(each)) if name in _PATHS else each)


def _value(name: str, invocation: Invocation) -> object:
    if name == "config_path":
        return invocation.config or os.environ.get("TPUCTL_CONFIG", "").strip()
    own = invocation.context.params if invocation.context else {}
    given = invocation.query_options.get(name) or invocation.ssh_options.get(name) or own.get(name)
    return given or (invocation.taken(name) if name in _FROM_ANYWHERE else None)


def _may_be_secret(name: str, value: str) -> bool:
    if name == "ssh_options":
        return re.match(_FREE_TEXT, value) is not None
    return name.endswith(("_endpoint", "_url")) and re.search(r"(?i)@|[?&][^=]*(key|token|sig)", value) is not None


def _from_any_folder(path: str) -> str:
    is_relative = path != "-" and not re.match(r"~|https?://", path)
    return os.path.join(os.getcwd(), path) if is_relative and not os.path.isabs(path) else path
