"""Judging what the real command advises by its real options, with nothing of the code that words the advice."""

import re
import shlex

import click

_QUOTED = r"`[^`]*`"
_FLAG = r"(?<![^\s(])(?:--[a-z][a-z-]*|-[a-zA-Z]\b)"
_NEED_A_COMMAND = ("run",)  # which the library checks, and not click


def _program():
    from tpuctl.cli.main import tpuctl  # only for a call that gives advice

    return tpuctl


def flags_of(name):
    """Of the program itself, for None."""
    command = _program().commands[name] if name else _program()
    return {"-h", "--help", *(flag for parameter in command.params for flag in parameter.opts)}


def flags_outside_commands(text):
    return set(re.findall(_FLAG, re.sub(_QUOTED, "", text)))


def why_it_does_not_parse(words):
    """For the words after `tpuctl`. None if it does."""
    name, *arguments = [word for word in words if word != "--help"] or [None]
    if name not in _program().commands:
        return None if words == ["--help"] else f"there is no command {name}"
    if "--help" in words:
        return None
    try:
        context = _program().commands[name].make_context(name, arguments)
    except click.UsageError as error:
        return error.format_message()
    return "it has no command to run" if name in _NEED_A_COMMAND and not context.params["command"] else None


def faults_in_advice(arguments, stderr):
    """A warning may quote a job's own command line, so there only our own long flags count."""
    faults = []
    for kind, text in re.findall(r"(?m)^(hint|warning): (.*)", stderr):
        commands = _program().commands
        name = next((word for word in arguments if word in commands), None)
        stray = flags_outside_commands(text) - flags_of(name)
        if stray and kind == "warning":
            stray &= {flag for other in commands for flag in flags_of(other) if flag.startswith("--")}
        faults += [f"{name} has no {flag}: {text}" for flag in sorted(stray)]
        for line in re.findall(r"`tpuctl ([^`]*)`", text):
            words = shlex.split(line)
            if re.match(r"\S+ NAME\b", line):
                faults.append(f"the name is not filled in: {text}")
            elif reason := why_it_does_not_parse(words):
                faults.append(f"{reason}: {text}")
    return faults
