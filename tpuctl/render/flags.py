"""The library's messages in the command line's words, with flags where the library names its parameters.

>>> with_flags("`mesh`: the mesh has 12 devices. Add `allow_partial=True`, or use `strategy='xla'`.")
'the mesh has 12 devices. Add --allow-partial, or use --strategy xla.'
"""

import re
from collections.abc import Mapping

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
    "launch_environment": "-o env and -o dotenv",
    "layout_2017=False": "-o tpu-replicate",
    "ssh_route='iap'": "--iap",
    "ssh_route='internal'": "--internal",
}


def with_flags(message: str, flags: Mapping[str, str] = FLAGS) -> str:
    # A message may begin by saying whose value is at fault. Somebody who has just typed it can see that.
    without_blame = re.sub(r"^`\w+`: ", "", message)
    return re.sub(r"`([\w.]+(?:=[^`]+)?)`", lambda match: _as_flag(match, flags), without_blame)


def _as_flag(match: re.Match[str], flags: Mapping[str, str]) -> str:
    name, _, value = match[1].partition("=")
    if name not in flags:
        return FORMATS.get(match[1], match[0])
    return flags[name] if value in ("", "True") else " ".join([flags[name], value.strip("'")])
