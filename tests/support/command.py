"""Running the real command in a home of its own, from which nothing can reach Google or a metadata address."""

import fcntl
import json
import os
import re
import shutil
import struct
import subprocess
import sys
import termios
import time
from dataclasses import dataclass
from pathlib import Path

from tests.support.advice import faults_in_advice
from tpuctl.core import Settings

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(sys.executable).parent
TPUCTL = str(BIN / "tpuctl")
CLOSED = "127.0.0.1:9"  # the discard port, where nothing listens


def recorded(name):
    return [json.loads(line) for line in (ROOT / "tests/data" / name).read_text().splitlines()]


def need(program):
    if not shutil.which(program):
        import pytest

        pytest.skip(f"needs {program}")


def write_script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def isolated_environment(folder):
    for name in ("home", "bin", "sysroot"):
        (folder / name).mkdir(exist_ok=True)
    for name in ("gcloud", "kubectl"):
        write_script(folder / "bin" / name, "exit 1")  # hides any real one
    return {
        "HOME": str(folder / "home"),
        "PATH": os.pathsep.join([str(folder / "bin"), str(BIN), os.environ["PATH"]]),
        "LANG": "C.UTF-8",
        "GCE_METADATA_HOST": CLOSED,
        "GCE_METADATA_IP": CLOSED,
        "https_proxy": f"http://{CLOSED}",
        "TPUCTL_STATE_DIR": str(folder / "state"),
        "TPUCTL_SYSROOT": str(folder / "sysroot"),
    }


def wait_until(condition, seconds=30):
    """The limit only keeps a failing test from hanging."""
    end = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < end, "the condition never came true"
        time.sleep(0.02)
    return value


@dataclass
class Result:
    code: int
    raw: bytes
    err: str

    @classmethod
    def of(cls, done):
        return cls(done.returncode, done.stdout, (done.stderr or b"").decode(errors="replace"))

    @property
    def out(self):
        return self.raw.decode()

    @property
    def json(self):
        return json.loads(self.raw)

    @property
    def lines(self):
        return self.out.splitlines()

    @property
    def variables(self):
        return dict(line.split("=", 1) for line in self.lines)


class Command:
    """A string argument is split at spaces; anything else, or a list's item, is one word.

    With a `ForkServer`, a call is a fork of that wherever it can be. `program` and `start` make a new process.
    """

    def __init__(self, folder, forks=None):
        self.folder = folder
        self.env = isolated_environment(folder)
        self._forks = forks
        self._started = []

    def __call__(self, *args, code=0, stdin=b"", env=None):
        result = self._call(_words(args), self._options(stdin, env))
        assert "Traceback" not in result.err
        assert (faults := faults_in_advice(_words(args), result.err)) == [], faults
        assert code is None or result.code == code, result.err
        return result

    def fails(self, code, *args, **options):
        """The error's text, after checking its form: a cause, any table, a hint, and nothing on stdout."""
        result = self(*args, code=code, **options)
        cause, hint = re.sub(r"(?m)^  TYPE .*\n(  .*\n)+", "", result.err).splitlines()[-2:]
        assert (result.raw, cause[:7], hint[:6]) == (b"", "error: ", "hint: ") and hint[6:]
        return result.err

    def shell(self, line, stderr=subprocess.PIPE):
        """A line of bash. One that only gives the command plain words is a call, which is quicker."""
        options = self._options(b"", None) | {"stderr": stderr}
        if re.fullmatch(r"tpuctl [\w ,./:=-]+", line):
            return self._call(line.split()[1:], options)
        return Result.of(subprocess.run(["bash", "-c", line], **options))

    def program(self, *words, stdin=b"", env=None, timeout=120):
        return Result.of(subprocess.run(list(map(str, words)), **self._options(stdin, env, timeout)))

    def start(self, *args, before=(), **options):
        return self.start_program(*before, TPUCTL, *_words(args), **options)

    def start_program(self, *words, env=None, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(words, env=self._merged(env), cwd=self.folder, text=True, **pipes | options)
        self._started.append(process)
        return process

    def on_terminal(self, *args, env=None, columns=200, **streams):
        """The exit code, and everything written to a real pseudo-terminal. `streams` may send one elsewhere."""
        reader, writer = os.openpty()
        fcntl.ioctl(writer, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
        streams = {"stdout": writer, "stderr": writer} | streams
        process = self.start(*args, env={"TERM": "xterm-256color", **(env or {})}, **streams)
        os.close(writer)
        seen = b""
        try:
            while chunk := os.read(reader, 65536):
                seen += chunk
        except OSError:  # how Linux reports that the other end closed
            pass
        os.close(reader)
        return process.wait(), seen.decode()

    def narrow(self, *args, columns=80):
        """What a terminal shows of the command's result, without its colours, after checking that each line fits."""
        code, seen = self.on_terminal(*args, columns=columns, stderr=subprocess.DEVNULL)
        text = re.sub(r"\x1b\[[\d;]*m|\r", "", seen)
        assert code == 0 and max(map(len, text.splitlines())) <= columns, text
        return text

    def settings(self, **variables):
        """For a call of the library in this process, which is quicker than a command."""
        return Settings(environ=self._merged(variables))

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, (str, bytes)) else json.dumps(content)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    def configure(self, text):
        return self.write("home/.config/tpuctl/config.yaml", text)

    def close(self):
        for process in self._started:
            process.kill()
            for stream in (process.stdin, process.stdout, process.stderr):
                if stream:
                    stream.close()
            process.wait()

    def _call(self, arguments, options):
        words = [TPUCTL, *arguments]
        restarts = any(word.partition("=")[0] == "--env" for word in words)  # to change what /proc shows of it
        forked = self._forks.run(words, **options) if self._forks and not restarts else None
        return Result.of(forked or subprocess.run(words, **options))

    def _options(self, stdin, env, timeout=120):
        given = stdin.encode() if isinstance(stdin, str) else stdin
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return {"input": given, "env": self._merged(env), "cwd": self.folder, "timeout": timeout, **pipes}

    def _merged(self, env):
        return {name: value for name, value in {**self.env, **(env or {})}.items() if value is not None}


def _words(args):
    return [
        str(word)
        for arg in args
        for word in (arg.split() if isinstance(arg, str) else arg if isinstance(arg, list) else [arg])
    ]
