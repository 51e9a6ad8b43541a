"""A command's help: all of it under headings for `--help`, and what is common on one screen for `-h`."""

import inspect
import re
from collections.abc import Iterator, Sequence

import click

from tpuctl.cli.base import GENERAL, Command, LazyCommands, heading_of
from tpuctl.render.screen import STDOUT, command_lines, filled, screen_of, words_of
from tpuctl.render.text import lines

Row = tuple[str, str]
_WIDEST, _WIDEST_TERM = 100, 27
_SHORT_EXAMPLES = 2


def long_help(command: Command, ctx: click.Context) -> str:
    width = _width()
    parts = [_examples(command.examples), _usage(command, ctx)]
    parts += [filled(words_of(each), width, "  ", "  ") for each in _paragraphs(command)]
    commands = getattr(command, "commands", None)
    if isinstance(commands, LazyCommands):
        sections = {
            heading: [(name, commands.summaries[name]) for name in names]
            for heading, names in commands.sections.items()
        }
        parts += _sections(sections, width)
    by_heading: dict[str, list[Row]] = {}
    for option in sorted(_options(command, ctx), key=lambda each: heading_of(each) == GENERAL):
        by_heading.setdefault(heading_of(option), []).extend(filter(None, [option.get_help_record(ctx)]))
    return _page([*parts, *_sections(by_heading, width)])


def short_help(command: Command, ctx: click.Context) -> str:
    """Each common option is spelled as its command lists it, and has the first sentence of its help."""
    width, commands = _width(), getattr(command, "commands", None)
    if isinstance(commands, LazyCommands):
        examples = command.examples
        sections = {"Commands": [(heading, ", ".join(names)) for heading, names in commands.sections.items()]}
        more = f"`{ctx.command_path} --help` describes each, and `{ctx.command_path} COMMAND -h` its options."
    else:
        examples = command.examples[:_SHORT_EXAMPLES]
        by_flag = {flag: option for option in _options(command, ctx) for flag in option.opts}
        sections = {"Common options": [_brief(flag, by_flag[flag], ctx) for flag in command.common]}
        more = f"`{ctx.command_path} --help` has all the options."
    about = [*_usage(command, ctx), *filled(words_of(_paragraphs(command)[0]), width, "  ", "  ")]
    return _page([_examples(examples), about, *_sections(sections, width), filled(words_of(more), width)])


def _width() -> int:
    return min(screen_of(STDOUT).width or _WIDEST, _WIDEST)


def _page(parts: Sequence[Sequence[str]]) -> str:
    return "\n".join(map(lines, parts)).rstrip()


def _examples(examples: Sequence[str]) -> list[str]:
    screen = screen_of(STDOUT)
    return ["Examples:", *(line for example in examples for line in command_lines(example, screen))]


def _usage(command: Command, ctx: click.Context) -> list[str]:
    return [" ".join(["Usage:", ctx.command_path, *command.collect_usage_pieces(ctx)])]


def _paragraphs(command: Command) -> list[str]:
    return [" ".join(each.split()) for each in inspect.cleandoc(command.help or "").split("\n\n")]


def _options(command: Command, ctx: click.Context) -> list[click.Option]:
    return [each for each in command.get_params(ctx) if isinstance(each, click.Option)]


def _brief(flag: str, option: click.Option, ctx: click.Context) -> Row:
    term = flag if option.is_flag else f"{flag} {option.make_metavar(ctx)}"
    return term, re.split(r"(?<=\.) ", option.help or "")[0]


def _sections(sections: dict[str, list[Row]], width: int) -> Iterator[list[str]]:
    """The texts of all the sections are in line. One whose term is very long begins below it."""
    terms = (term for rows in sections.values() for term, _ in rows)
    margin = " " * (4 + max((len(term) for term in terms if len(term) <= _WIDEST_TERM), default=0))
    for heading, rows in sections.items():
        section = [f"{heading}:"]
        for term, text in rows:
            first = f"  {term}  ".ljust(len(margin))
            if len(first) > len(margin):
                section.append(first.rstrip())
                first = margin
            section += filled(words_of(text), width, first, margin)
        if rows:
            yield section
