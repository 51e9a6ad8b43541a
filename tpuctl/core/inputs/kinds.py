"""Naming a file that cannot be used for what it is, with the command that makes the right one.

This runs only after a reader has failed, so a sign that misleads can change an error but never a result.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from tpuctl.core.base import errors
from tpuctl.core.base.errors import InputError
from tpuctl.core.inputs.files import GZIP_MAGIC, STANDARD_INPUT, InputFile

_HEAD = 1 << 16  # characters that are searched for a sign
_DESCRIBE = "`gcloud compute tpus tpu-vm describe TPU --format=json`"
PROGRAM_READER = "`program`"  # in the place of a command, since several have this option
STABLE_HLO = r"\bfunc\.func\b|\bstablehlo\.|\bmodule @"
HOW_TO_GET_A_PROGRAM = (
    "Save jit(f).lower(...).compile().as_text(), or give *after_optimizations.txt from XLA_FLAGS=--xla_dump_to=DIR."
)
_WHAT_FITS = {
    PROGRAM_READER: HOW_TO_GET_A_PROGRAM,
    "resolve": f"Give the output of {_DESCRIBE} or of `tpuctl resolve TPU -o json`.",
    "assign": f"Give the output of {_DESCRIBE}, or of `python -c 'import jax; print(jax.devices())'` on the TPU.",
    "plan": "Give a Hugging Face config.json or its folder, or a model's file from MaxText.",
    "verify": "Give the JSON of tpuctl assign, an XLA assignment, or what JAX prints for mesh.devices.",
}


class _Kind(NamedTuple):
    sign: str  # a pattern that is found in such a file
    noun: str
    read_by: tuple[str, ...] = ()
    hint: str = ""  # where there is a better one than what fits the command


def _key(name: str) -> str:
    """A key of JSON or YAML."""
    return rf"""(?m:(?:"{name}"|^[ -]*{name})\s*:)"""


_ADD_FORMAT = "Run the same gcloud command with `--format=json`."
_ADD_OUTPUT = "Save `kubectl get pods,jobs,nodes -o json`."
_DESCRIBING = ("resolve", "assign")  # the commands that read the description of a TPU
_ADD_JSON = "Run the same tpuctl assign with `-o json`."
_SAVE_RESOLVED = "Save `tpuctl resolve TPU -o json`."
_PRINT_DEVICES = "Print mesh.devices, which has them."
_RUN_THERE = "Run tpuctl on that worker with no `from_file`, or with those variables exported."
# These lead to a file that only some commands can use.
_HELPS_ONLY = {
    **dict.fromkeys((_ADD_FORMAT, _ADD_OUTPUT, _SAVE_RESOLVED, _RUN_THERE), _DESCRIBING),
    **dict.fromkeys((_ADD_JSON, _PRINT_DEVICES), ("assign", "verify")),
}
_READING = {  # the words before a file's name
    PROGRAM_READER: ("assign", "-t", "TYPE", "--mesh", "MESH", "--program"),
    "resolve": ("resolve", "--from"),
    "assign": ("assign", "--from"),
    "plan": ("plan",),
    "verify": ("verify",),
}
_KINDS = (  # the first whose sign is found counts, so those that may quote another kind come before it
    _Kind(
        r"(?i)\A\s*<(!doctype html|html)", "a web page", hint="Save the file itself, and not the page that shows it."
    ),
    _Kind(r"(?m)^ERROR: \(gcloud", "an error from gcloud", hint="Run that command again once it works."),
    _Kind(r'\A\s*\{\s*"error"\s*:', "an error from a Google API"),
    _Kind(r"\A\s*Traceback \(most recent", "a Python traceback"),
    _Kind(rf"(?m)^[ \t]*HloModule\b|{STABLE_HLO}", "an XLA program", (PROGRAM_READER,)),
    _Kind(r"(?m)^[^\w\n]*NAME\b.*\bACCELERATOR_TYPE\b", "gcloud's table of TPUs", hint=_ADD_FORMAT),
    _Kind(r"(?m)^NAME: .*\n(.*\n){0,2}ACCELERATOR_TYPE:", "gcloud's table of TPUs", hint=_ADD_FORMAT),
    _Kind(r"(?i)\A\s*name[,;].*accelerator_?type", "a list of TPUs as CSV"),
    _Kind(r"(?m)^networkEndpoints\[0\]\.", "gcloud's flattened output", hint=_ADD_FORMAT),
    _Kind(r"(?m)^RANK\s+SLICE\s+NAME", "the table of tpuctl resolve", hint=_SAVE_RESOLVED),
    _Kind(r"(?m)^NAME\s+ZONE\s+STATE\s+HEALTH", "the table of tpuctl list"),
    _Kind(
        r"(?im)^replica[\s,]+logical_core|\bDEVICE +HOST +ORDINAL +COORDS\b|^AXIS +SIZE +WEIGHT\b",
        "a table of tpuctl assign",
        hint=_ADD_JSON,
    ),
    _Kind(r"(?m)^NAME\s+ZONE\s+MACHINE_TYPE", "gcloud's table of Compute Engine VMs", hint=_ADD_FORMAT),
    _Kind(r"(?m)^NAME\s+LOCATION\s+SCOPE", "gcloud's table of instance groups", hint=_ADD_FORMAT),
    _Kind(r"(?m)^(NAMESPACE\s+)?NAME\s.*\sAGE\b", "a table from kubectl", hint=_ADD_OUTPUT),
    _Kind(r"(?m)^Name: .*\n(.*\n){0,9}(Namespace|Roles): ", "the output of kubectl describe", hint=_ADD_OUTPUT),
    _Kind(r"(?m)^Error from server\b", "an error from kubectl", hint="Run that command again once it works."),
    _Kind(r"TPU Chips|TPU Runtime Utilization", "the output of tpu-info"),
    _Kind(_key("instanceGroupUrls"), "a GKE node pool, which has no addresses", hint=_ADD_OUTPUT),
    _Kind(_key("(private_key|refresh_token|subject_token_type)"), "a file of credentials"),
    _Kind(r"\boperations/operation-", "an operation of the Cloud TPU API"),
    _Kind(_key("num_replicas"), "a TPUReplicate's attributes", ("verify",)),
    _Kind(_key("host_order"), "a placement from tpuctl assign", ("assign", "verify")),
    _Kind(_key("tpus"), "the output of tpuctl list, which has no addresses"),
    _Kind(r"""["']?kind["']?\s*:\s*["']?compute#""", "a Compute Engine resource", _DESCRIBING),
    _Kind(_key("(machineType|targetSize|currentAction)"), "a Compute Engine resource", _DESCRIBING),
    _Kind(_key("(networkEndpoints|acceleratorType|nodeSpec|internal_ip)"), "a TPU's description", _DESCRIBING),
    _Kind(_key("apiVersion"), "a Kubernetes resource", _DESCRIBING),
    _Kind(r"(?i)TpuDevice\(|\bTPU_[0-9]+\(|core_on_chip", "a list of JAX's devices", ("assign", "verify")),
    _Kind(r"\b(Cpu|Cuda|Gpu|Rocm)Device\(", "a list of JAX's devices that are not TPUs"),
    _Kind(r"\bMesh\(", "a JAX mesh with no coordinates", hint=_PRINT_DEVICES),
    _Kind(r"\bmesh_shape\b.?\s*:", "a TopologyProto", ("assign",)),
    _Kind(r"(?i)\breplica_count\s*[:=]|Computations:\s*[0-9]", "an XLA assignment", ("verify",)),
    _Kind(
        r"(?m)^(export )?(TPU|MEGASCALE)_\w+=|^ACCELERATOR_TYPE: '",
        "a list of a worker's variables",
        hint=_RUN_THERE,
    ),
    _Kind(_key("(model_type|num_hidden_layers|base_emb_dim)"), "a model's config", ("plan",)),
    _Kind(
        _key("(weight_map|tokenizer_class|added_tokens|base_model_name_or_path)"),
        "a checkpoint's file, but not its config",
    ),
    _Kind(r"\Aversion https://git-lfs", "a pointer of Git LFS", hint="Fetch the file itself with `git lfs pull`."),
    _Kind(_key("clusters"), "a config file of tpuctl", hint="Give it as `config_path`."),
)
_PACKED = {GZIP_MAGIC: "gzip", b"PK\x03\x04": "zip", b"\x28\xb5\x2f\xfd": "zstd"}


@contextmanager
def naming_wrong_kinds(files: Sequence[InputFile], command: str) -> Iterator[None]:
    """If the block cannot use a file because it is of another kind than `command` reads, say which kind."""
    try:
        yield
    except InputError:
        for file in files:
            if (kind := _kind_of(file)) and command not in kind.read_by:
                user = command if command == PROGRAM_READER else f"tpuctl {command}"
                cause = f"{file.name} is {kind.noun}, which {user} cannot use"
                raise InputError(cause, _hint(file, kind, command)) from None
        raise


def _hint(file: InputFile, kind: _Kind, command: str) -> str:
    if kind.hint and command in _HELPS_ONLY.get(kind.hint, [command]):
        return kind.hint
    path = "-" if file.name == STANDARD_INPUT else file.name
    readers = " or ".join(errors.command("tpuctl", *_READING[reader], path) for reader in kind.read_by)
    return _WHAT_FITS[command] + (f" This one is for {readers}." if readers else "")


def _kind_of(file: InputFile) -> _Kind | None:
    for magic, packer in _PACKED.items():
        if file.content.startswith(magic):
            return _Kind("", f"compressed with {packer}", hint="Unpack it first.")
    with suppress(InputError):
        head = file.text()[:_HEAD].replace("\r", "")
        return next((kind for kind in _KINDS if re.search(kind.sign, head)), None)
    return None
