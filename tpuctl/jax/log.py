"""What is said of the meshes of a program that does not know of tpuctl."""

import logging
import sys

from tpuctl.render.text import printable


class Log(logging.Handler):
    """Our lines go to standard error whatever the program does with its own, and none is said twice."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        self._say(f"{'warning: ' * (record.levelno > logging.INFO)}{record.getMessage()}")

    def say_if_unused(self) -> None:
        if not self._said:
            self._say("changed nothing: the program called none of JAX's mesh functions")

    def _say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            print(f"tpuctl.jax: {printable(message)}", file=sys.stderr, flush=True)


def start_log() -> Log:
    logger, log = logging.getLogger("tpuctl"), Log()
    logger.addHandler(log)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    return log
