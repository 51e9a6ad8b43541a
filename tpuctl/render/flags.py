"""The library's messages in the command line's words, with flags where the library names its parameters.

>>> with_flags("`mesh`: the mesh has 12 devices. Add `allow_partial=True`, or use `strategy='xla'`.")
'the mesh has 12 devices. Add --allow-partial, or use --strategy xla.'
"""

import re
from collections.abc import Mapping

from tpuctl.render import running

# Parameters whose flag is their own name, with dashes.
_SAME_NAME = """
    accumulate all_to_all allow_partial api_endpoint api_version at_most baseline batch batch_axes boot_disk_size
    cache_precision chips computation_shape computation_stride compute_endpoint context cores_per_replica create dcn
    dead delete_after description detach discovery_url dry_run env external fetch fetch_to flex_start force grace image
    independent internal_ips keep_going keep_hosts label manifest_patch max_preemptions megascale_port mesh metadata
    namespace network no_auth no_fetch no_queue no_startup_wait optimizer order ordinal owner place precision program
    project prompt python queue queued_resource rank remat replicas require_healthy reservation reserved retries
    runtime_version scopes secure_boot self_contained seq serve service_account setup silence_limit slices source spot
    ssh_key ssh_port ssh_user startup_script state_dir strategy subnetwork sync tags time_limit timeout tokens topology
    ttl valid_for wait within within_lease workdir workers zone
"""
FLAGS = {name: f"--{name.replace('_', '-')}" for name in _SAME_NAME.split()} | {
    "accelerator_type": "-t",
    "config_path": "--config",
    "count": "--slices",
    "data_disks": "--data-disk",
    "from_file": "--from",
    "names": "NAME",
    "prices": "--price",
    "request_id": "--request",
    "ssh_options": "--ssh-option",
    "types": "-t",
    "weights": "--weight",
}
# What is a function, an attribute or a value in the library, and a format or a flag of its own on the command line.
FORMATS = {
    "Assignment.devices": "-o json",
    "Settings.log": "-v",
    "launch_environment": "-o env and -o dotenv",
    "layout_2017=False": "-o tpu-replicate",
    "ssh_route='iap'": "--iap",
    "ssh_route='internal'": "--internal",
}
_SEE_RUN = "see `tpuctl run --help`"
_WITH_SSH = "resolve run jobs logs cancel cp ssh doctor"
_WITH_LEDGER = "select-core release-core cores"
# Shared code gives the same advice to every command. Each row has a phrase of that advice, the commands under which it
# helps, and what is said in its place under any other.
REWORDINGS = (
    ("Add `wait=True`", "resolve run", "First run `tpuctl resolve NAME --wait`"),
    ("add `wait=True`", "resolve run", "first run `tpuctl resolve NAME --wait`"),
    ("`require_healthy=True` refuses", "resolve", "`tpuctl resolve NAME --require-healthy` refuses"),
    ("; a placement can also take `accelerator_type`", "assign", ""),
    ("; `launch_environment` can do without", "resolve", ""),
    ("; or give its saved output as `from_file`", "resolve assign", ""),
    ("prints it, for `from_file`", f"assign {_WITH_SSH}", "prints it"),
    ("or add `topology`", "assign verify create run", "or one with a shape, such as v6e-4x4"),
    ("Leave out `topology`", "assign verify create run", "Correct the type or the shape"),
    ("or name the type with `accelerator_type` alone", "assign", "and the type's size in `tpuctl types`"),
    ("leave out `ssh_key`", _WITH_SSH, "take it out of TPUCTL_SSH_KEY and the config"),
    ("Raise `time_limit`", "run", f"Start it again with a longer time limit: {_SEE_RUN}"),
    ("at the `silence_limit`", "run", "at its limit on silence"),
    ("install it with `setup`", "run", f"install it in the job's setup script ({_SEE_RUN})"),
    ("limits.conf with `setup`", "run", f"limits.conf in a job's setup script ({_SEE_RUN})"),
    ("With `create`, tpuctl does that by itself", "run", f"tpuctl run can do that by itself: {_SEE_RUN}"),
    ("and add `detach=True`", "run", f"and detach the job: {_SEE_RUN}"),
    ("`place` had no effect", "run", "placing the job's meshes had no effect"),
    ("Correct the option, or the `manifest_patch`", "run", "Check the name, and the cluster's policies"),
    ("Raise `max_preemptions`, or use", "run", "Try again, or use"),
    ("or give `state_dir`", _WITH_LEDGER, "or set TPUCTL_STATE_DIR"),
    ("or give another `state_dir`", _WITH_LEDGER, "or set TPUCTL_STATE_DIR to another folder"),
    ("`within_lease` is given, but this process", "select-core", "this process needs part of a lease, but"),
    ("or leave out `within_lease`", "select-core", "or start pytest again"),
    (", or divide them with `within_lease=True`", "select-core", ""),
    (", or say with `dcn` which axes cross slices", "assign", ""),
    ("`dcn` crosses", "assign", "the mesh crosses"),
    ("Give each axis's factor that crosses slices, and as many", "", "Use as many"),
    ("on every process, or raise `timeout`", "", "on every process, and see why the others have not come this far"),
)


def with_flags(message: str, flags: Mapping[str, str] = FLAGS, command: str | None = None) -> str:
    """`command` names a program other than tpuctl, which knows by itself which of its commands is running.

    >>> with_flags("Try again later, or add `wait=True`.", command="ssh")
    'Try again later, or first run `tpuctl resolve NAME --wait`.'
    """
    now = None if command else running.get()
    if name := command or (now and now.name()):
        for phrase, helps_under, otherwise in REWORDINGS:
            if phrase in message and name not in helps_under.split():
                message = message.replace(phrase, otherwise)
    # A message may begin by saying whose value is at fault. Somebody who has just typed it can see that.
    message = re.sub(r"^`\w+`: ", "", message)
    message = re.sub(r"`([\w.]+(?:=[^`]+)?)`", lambda match: _as_flag(match, flags), message)
    return now.with_whole_commands(message) if now and ("`tpuctl " in message or "`kubectl " in message) else message


def _as_flag(match: re.Match[str], flags: Mapping[str, str]) -> str:
    name, _, value = match[1].partition("=")
    if name not in flags:
        return FORMATS.get(match[1], match[0])
    return flags[name] if value in ("", "True") else " ".join([flags[name], value.strip("'")])
