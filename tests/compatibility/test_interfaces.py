"""A program written against a release keeps working: its flags, formats, exit codes and public names are all there."""

import json
from contextlib import closing

import pytest

from tests.support.example_cloud import stage
from tests.support.releases import RELEASES, recorded, surface

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
# A lease left these unset. JAX then crashed, or took the whole slice's values from the VM's metadata.
CORRECTED_IN_LEASES = {
    "TPU_WORKER_ID=",
    "TPU_WORKER_HOSTNAMES=",
    "TPU_HOST_BOUNDS=",
    "TPU_CHIPS_PER_HOST_BOUNDS=",
    "MEGASCALE_NUM_SLICES=",
    "MEGASCALE_SLICE_ID=",
}
# The changelog gives the upgrade step for each.
REMOVED_MEMBERS = {"Slice": {"keeping"}, "Cores": {"close"}}


def check_parameters(now, then, where):
    """Every call that was valid is still valid, and means the same."""
    positional = [each["name"] for each in then if each["by_position"]]
    assert [each["name"] for each in now if each["by_position"]][: len(positional)] == positional, where
    assert {each["name"] for each in then} <= {each["name"] for each in now}, where
    assert {each["name"] for each in now if each["required"]} <= {each["name"] for each in then if each["required"]}


def fields(value, path=""):
    """Each path in a document, with the kind of value that is there."""
    if isinstance(value, dict):
        return {found for key, child in value.items() for found in fields(child, f"{path}.{key}")}
    if isinstance(value, list):
        return {(path, "list")} | {found for child in value for found in fields(child, f"{path}[]")}
    return {(path, "number" if type(value) in (int, float) else type(value).__name__)}


def test_commands_and_flags(tpuctl, release):
    commands = surface(tpuctl)["commands"]
    for command, flags in recorded(release, "surface.json")["commands"].items():
        assert flags.keys() <= commands[command].keys(), command
        assert not [flag for flag, now in commands[command].items() if now["required"] and flag not in flags]
        for flag, then in flags.items():
            now = commands[command][flag]
            assert now["takes_value"] == then["takes_value"], (command, flag)
            assert now["repeats"] >= then["repeats"] and now["required"] <= then["required"], (command, flag)
            assert set(then["choices"]) <= set(now["choices"]), (command, flag)


def test_public_names(tpuctl, release):
    names = surface(tpuctl)["names"]
    for name, then in recorded(release, "surface.json")["names"].items():
        now, removed = names[name], REMOVED_MEMBERS.get(name, set())
        assert now.get("value") == then.get("value"), name
        for key in ("bases", "members"):
            assert set(then.get(key, ())) - removed <= set(now.get(key, ())), name
        check_parameters(now.get("parameters", []), then.get("parameters", []), name)
        for method, parameters in then.get("methods", {}).items():
            if method not in removed:
                check_parameters(now["methods"][method], parameters, f"{name}.{method}")


def test_exit_codes_and_machine_formats(tpuctl, release):
    with closing(stage(tpuctl)):
        for command, then in recorded(release, "outputs.json").items():
            now = tpuctl.shell(command)
            assert now.code == then["code"], command
            if then["out"].startswith("{"):
                assert fields(json.loads(then["out"])) <= fields(now.json), command
            elif command.endswith("csv"):
                rows = zip(now.lines, then["out"].splitlines(), strict=True)
                assert all(f"{row},".startswith(f"{old_row},") for row, old_row in rows), command
            elif command.endswith("env"):
                lines = now.out.replace(str(tpuctl.folder.resolve()), "/scratch").splitlines()
                if "select-core" in command:
                    lines += CORRECTED_IN_LEASES & {line[: line.index("=") + 1] for line in lines}
                assert set(then["out"].splitlines()) <= set(lines), command
            else:
                assert now.out == then["out"], command
