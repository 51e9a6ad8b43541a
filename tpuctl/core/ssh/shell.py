"""One shell on one worker: calls go down ssh's standard input, and output and messages come back.

A message is a line that begins with a random token, and may land in the middle of a job's own line:

    loss 0.3<TOKEN>notice none\\n1\\n

is the output "loss 0.31\\n" and the message `notice none`. So a command's status never passes through
ssh's own, and a connection that ends before `finished` is known to be lost.
"""

import os
import subprocess
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from tpuctl.core.base.errors import TpuctlError
from tpuctl.core.base.limits import MAX_REPLY_BYTES
from tpuctl.core.jobs.runner import STDERR, STDOUT
from tpuctl.core.ssh.scripts import Word, at_once, call_line, definitions

_CLIENT = os.urandom(6).hex()  # with the process id, what the workers know a job's client by
_CHUNK_BYTES = 1 << 16
_KEPT_ERROR_BYTES = 4096
_LONGEST_MESSAGE = 1 << 22
_EXIT_SECONDS = 2


@dataclass(frozen=True)
class Host:
    """A worker that gives a shell. It keeps its files under its `name`, and `key` tells its TPU from an earlier one."""

    rank: int
    name: str
    address: str
    key: str

    def __str__(self) -> str:
        return f"rank {self.rank} ({self.name}, {self.address})"


class Answer:
    """What comes back from one call. This one keeps it; a subclass may pass it on."""

    def __init__(self) -> None:
        self.stdout = bytearray()
        self.messages: list[tuple[str, str]] = []  # the first word of each, and the rest
        self.status: int | None = None  # None until the call has finished, and for good if the shell is lost

    def on_output(self, stream: int, content: bytes) -> None:
        if stream == STDOUT:
            self.stdout += content
        if len(self.stdout) > MAX_REPLY_BYTES:
            cause = f"a worker's answer is past the limit of {MAX_REPLY_BYTES >> 20} MiB"
            raise TpuctlError(cause, "Copy fewer files, or check its start-up files, such as .bashrc.")

    def on_message(self, kind: str, text: str) -> None:
        self.messages.append((kind, text))

    def texts(self, kind: str) -> list[str]:
        return [text for each, text in self.messages if each == kind]


class Shell:
    """It begins with a call that lists the worker's jobs and changes nothing, so it is safe to try again.

    Nothing here blocks: a pool says when to `read` and `write`. `command` starts a `bash -s` there. The `overrides` are
    scripts that follow the others each time, and replace some of their functions.
    """

    def __init__(
        self,
        host: Host,
        command: Sequence[str],
        scripts: Sequence[str],
        overrides: Sequence[str] = (),
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.host = host
        self._overrides = overrides
        self.scripts = scripts
        self.is_lost = False
        self.bytes_sent = 0
        # In a session of its own, Ctrl-C reaches only us, and the connection lasts until the job has been stopped.
        self._process = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._pipes = (self._process.stdin, self._process.stdout, self._process.stderr)
        self.descriptors = [pipe.fileno() for pipe in self._pipes]  # by stream number
        for descriptor in self.descriptors:
            os.set_blocking(descriptor, False)
        self._token = b"\x1e" + os.urandom(12).hex().encode()
        self._held = {STDOUT: b"", STDERR: b""}  # what may be the start of a message
        self._unfinished: set[int] = set()
        self._recent_errors = b""
        self._outbox: deque[Iterator[bytes]] = deque()
        self._unsent: bytes | memoryview = b""
        self._write_lock = threading.Lock()
        self._outbox.append(iter([definitions("shell", *scripts, *overrides)]))
        self._greeting = self.call(["begin", self._token, host.name, f"{_CLIENT}-{os.getpid()}"])

    @property
    def boot(self) -> str:
        """The worker's boot id."""
        return "".join(self._greeting.texts("boot"))

    @property
    def folder(self) -> str:
        """Where a job runs that has no folder of its own: a container's working folder, or else the home."""
        return "".join(self._greeting.texts("folder")) or "."

    @property
    def has_started_up(self) -> bool:
        """Whether the worker's start-up script had been seen to end when this shell began."""
        return bool(self._greeting.texts("started"))

    @property
    def is_stale(self) -> bool:
        """Whether a new login would have more groups."""
        return bool(self._greeting.texts("stale"))

    @property
    def is_busy(self) -> bool:
        return bool(self._unfinished) and not self.is_lost

    @property
    def has_unsent(self) -> bool:
        return bool(self._unsent or self._outbox)

    @property
    def exit_status(self) -> int | None:
        return self._process.returncode

    @property
    def recent_errors(self) -> str:
        """The end of the last call's standard error, which is ssh's too."""
        return self._recent_errors.decode(errors="replace").strip()

    def define(self, scripts: Sequence[str]) -> None:
        """Those that it lacks, for the next call."""
        if lacking := [name for name in scripts if name not in self.scripts]:
            self.scripts = (*self.scripts, *lacking)
            self._outbox.append(iter([definitions(*lacking, *self._overrides)]))

    def call(
        self,
        words: Sequence[Word],
        answer: Answer | None = None,
        payload: Iterable[bytes] = (),
        then: Sequence[Word] = (),
    ) -> Answer:
        """The function must read all of the `payload`. If it succeeds, `then` is called too."""
        self.answer = answer or Answer()
        self._unfinished = {STDOUT, STDERR}
        self._recent_errors = b""
        self._outbox += [iter([at_once(call_line(*filter(None, (words, then))))]), iter(payload)]
        return self.answer

    def sign(self, word: str) -> None:
        """For a call that watches a job. It is a comment, so it does nothing if that call has ended."""
        self._outbox.append(iter([f"#{word}\n".encode()]))

    def heartbeat(self) -> None:
        """Say that the job's client is still here. Any thread may."""
        with self._write_lock, suppress(OSError):
            if not (self.has_unsent or self.is_lost):
                os.write(self.descriptors[0], b"\n")

    def write(self) -> None:
        with self._write_lock:
            try:
                while self.has_unsent:
                    if self._unsent:
                        count = os.write(self.descriptors[0], self._unsent)
                        self._unsent, self.bytes_sent = self._unsent[count:], self.bytes_sent + count
                    elif (chunk := next(self._outbox[0], None)) is not None:
                        self._unsent = memoryview(chunk)
                    else:
                        self._outbox.popleft()
            except BlockingIOError:
                pass
            except BrokenPipeError:  # the end of standard output will tell of the loss
                self._unsent = b""
                self._outbox.clear()

    def read(self, stream: int) -> bool:
        """False at the stream's end."""
        try:
            chunk = os.read(self.descriptors[stream], _CHUNK_BYTES)
        except BlockingIOError:
            return True
        self._take(stream, chunk)
        return bool(chunk)

    def disconnect(self) -> None:
        with self._write_lock:
            self.is_lost = True
            self._pipes[0].close()
        self._process.terminate()

    def close(self, *, has_ended: bool = False) -> None:
        """If the connection `has_ended` by itself, ssh gets a moment to say why."""
        if has_ended:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_SECONDS)
            with suppress(BlockingIOError):
                while chunk := os.read(self.descriptors[STDERR], _CHUNK_BYTES):
                    self._take(STDERR, chunk)
        self.disconnect()
        self._process.kill()
        self._process.wait()
        for pipe in self._pipes:
            pipe.close()

    def _take(self, stream: int, chunk: bytes) -> None:
        rest = self._held[stream] + chunk
        self._held[stream] = b""
        if self._token[0] not in rest:  # far quicker than a search for all of it
            self._pass_on(stream, rest)
            return
        while (start := rest.find(self._token)) >= 0 and (end := rest.find(b"\n", start)) >= 0:
            self._pass_on(stream, rest[:start])
            self._take_message(stream, rest[start + len(self._token) : end].decode(errors="replace"))
            rest = rest[end + 1 :]
        if start < 0:
            start = rest.rfind(self._token[:1], -len(self._token))
        if start >= 0 and self._token.startswith(rest[start:][: len(self._token)]):
            rest, self._held[stream] = rest[:start], rest[start : start + _LONGEST_MESSAGE]
        self._pass_on(stream, rest)

    def _pass_on(self, stream: int, content: bytes) -> None:
        if stream == STDERR:
            self._recent_errors = (self._recent_errors + content[-_KEPT_ERROR_BYTES:])[-_KEPT_ERROR_BYTES:]
        if content and stream in self._unfinished:  # anything later is from a daemon that the call left behind
            self.answer.on_output(stream, content)

    def _take_message(self, stream: int, message: str) -> None:
        kind, _, text = message.partition(" ")
        if kind != "finished":
            self.answer.on_message(kind, text)
            return
        self._unfinished.discard(stream)
        if not self._unfinished:
            self.answer.status = int(text)
