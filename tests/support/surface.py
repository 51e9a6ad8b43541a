"""Prints, as JSON, the commands, flags and public names of whichever tpuctl is installed.

It is run as a script and imports nothing of the tests', so that a release and today's code are described alike.
"""

import dataclasses
import inspect
import json

import click

import tpuctl.core
from tpuctl.cli.main import tpuctl as program


def describe_command(command):
    described = {}
    for parameter in command.params:
        is_option = isinstance(parameter, click.Option)
        facts = {
            "takes_value": not (is_option and parameter.is_flag),
            "repeats": parameter.multiple or parameter.nargs == -1,
            "required": parameter.required,
            "choices": list(getattr(parameter.type, "choices", ())),
        }
        described |= dict.fromkeys(parameter.opts if is_option else ["ARGUMENT"], facts)
    return described


def describe_parameters(function):
    return [
        {"name": each.name, "by_position": each.kind is not each.KEYWORD_ONLY, "required": each.default is each.empty}
        for each in inspect.signature(function).parameters.values()
    ]


def describe_name(value):
    if inspect.isfunction(value):
        return {"parameters": describe_parameters(value)}
    if not inspect.isclass(value):
        return {"value": value}
    fields = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
    inherited = dir(Exception) if issubclass(value, Exception) else []
    members = {name: getattr(value, name) for name in dir(value) if name[0] != "_" and name not in inherited}
    return {
        "parameters": describe_parameters(value),
        "bases": [base.__name__ for base in value.__mro__],
        "members": sorted({*fields, *members}),
        "methods": {name: describe_parameters(each) for name, each in members.items() if inspect.isfunction(each)},
    }


if __name__ == "__main__":
    commands = {name: describe_command(command) for name, command in {"": program, **program.commands}.items()}
    names = {name: describe_name(getattr(tpuctl.core, name)) for name in tpuctl.core.__all__}
    print(json.dumps({"commands": commands, "names": names}))
