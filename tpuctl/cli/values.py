"""The kinds of value that options take, such as a port or a duration."""

import math
import re
from collections.abc import Callable, Iterable
from typing import Any

import click

from tpuctl.core.base.arguments import seconds, timeout_seconds
from tpuctl.core.base.errors import quoted


class Parsed(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    """A value read by `parse`, which raises ValueError for anything that is not what `expected` describes."""

    def __init__(self, name: str, expected: str, parse: Callable[[str], object]) -> None:
        self.name = name
        self._expected = expected
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value.strip())
        except ValueError:
            self.fail(f"{quoted(value)} is not {self._expected}.", param, ctx)


def _within(number: float, low: float, high: float = math.inf) -> float:
    if not low <= number <= high or number == math.inf:  # which also refuses nan
        raise ValueError
    return number


def _weight(text: str) -> tuple[str, float]:
    axis, weight = text.rsplit("=", 1)
    return axis.strip(), _within(float(weight), 0)


def _price(text: str) -> tuple[str, float]:
    return _weight(text.replace("=$", "="))


def _amount(text: str) -> float:
    """As people write a count of tokens.

    >>> [_amount(text) for text in ("100e9", "100B", "1.5t", "2,000,000")]
    [100000000000.0, 100000000000.0, 1500000000000.0, 2000000.0]
    """
    scale = {"k": 1e3, "m": 1e6, "b": 1e9, "t": 1e12}.get(text[-1:].lower())
    digits = re.sub(r",(?=[0-9]{3}\b)", "", text[:-1] if scale else text)
    return _within(float(digits) * (scale or 1), 1)


def _label(text: str) -> tuple[str, str | None]:
    key, equals, value = text.partition("=")
    if not key:
        raise ValueError
    return key.strip(), value.strip() if equals else None


def _job_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,127}", text):  # TensorFlow's rule for device names
        raise ValueError
    return text


def _ranks(text: str) -> tuple[int, ...]:
    from tpuctl.core.jobs.ranks import parse_ranks

    return parse_ranks(text)


def _forwarding(text: str) -> tuple[int, int]:
    here, colon, there = text.replace(":localhost:", ":").partition(":")  # which is how ssh's own is written
    return int(_within(int(here), 1, 65535)), int(_within(int(there if colon else here), 1, 65535))


def choice(names: Iterable[str]) -> "click.Choice[str]":
    return click.Choice(list(names), case_sensitive=False)


DURATION = Parsed("duration", "a duration such as 90, 90s, 15m, 2h or 7d", seconds)
TIMEOUT = Parsed("duration", "never, or a duration such as 90, 90s, 15m, 2h or 7d", timeout_seconds)
COUNT = Parsed("n", "a whole number from 1 up", lambda text: _within(int(text), 1, 2**62))
GIGABYTES = Parsed("gb", "a number of GB, such as 200", lambda text: int(text.upper().removesuffix("GB")))
INDEX = Parsed("n", "a whole number from 0 up", lambda text: _within(int(text), 0, 2**62))
PORT = Parsed("port", "a port from 1 to 65535", lambda text: _within(int(text), 1, 65535))
FORWARDING = Parsed("port[:worker_port]", "a port, or two with a colon between", _forwarding)
BLOCK = Parsed(
    "x,y,z,c", "four numbers such as 2,2,1,1", lambda text: tuple(map(int, re.split("[,x]", text.strip("[]"))))
)
AXES = Parsed("a,b", "names of axes", lambda text: tuple(map(str.strip, text.split(","))))
WORDS = Parsed("a,b", "a list", lambda text: tuple(filter(None, map(str.strip, text.split(",")))))
RATIO = Parsed("ratio", "a ratio above 0, such as 1.1", lambda text: _within(float(text), math.ulp(0)))
WEIGHT = Parsed("axis=w", "an axis and a weight from 0 up, such as model=8", _weight)
PRICE = Parsed("generation=per_chip_hour", "a generation and a price, such as v6e=1.35", _price)
AMOUNT = Parsed("n", "a number such as 100e9, 100B or 1.5T", _amount)
LABEL = Parsed("k[=v]", "a label such as team=vision", _label)
JOB_NAME = Parsed("name", "a job name: a letter, then letters, digits and underscores", _job_name)
RANKS = Parsed("ranks", "a list of ranks such as 0,2-5", _ranks)
RANKS_OR_NONE = Parsed("ranks", "none, or ranks such as 0,2-5", lambda text: () if text == "none" else _ranks(text))
