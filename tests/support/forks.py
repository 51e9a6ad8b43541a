"""Running the command in a fork of a server that has imported it, since imports are most of a short call's time.

A fork differs from a new process in that the server stands between it and the test, that it has the server's hash seed
and /proc/PID/cmdline, and that it ends without freeing its modules. multiprocessing's forkserver would not do: it
starts with the caller's variables, and gives a child no pipes.
"""

import atexit
import gc
import importlib
import os
import pickle
import pkgutil
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

import tpuctl

_ROOT = Path(__file__).resolve().parents[2]  # command.py would import the core before _preload watches
# Those that tpuctl imports inside functions. One that is missing here only costs time.
_LIBRARIES = (
    "click.shell_completion",
    "google.protobuf.descriptor_pb2",
    "google.protobuf.message_factory",
    "google.protobuf.text_format",
    "googleapiclient.discovery",
    "googleapiclient.discovery_cache",
    "requests",
    "rich.progress",
)
_READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ", "LD_", "OPENSSL_")  # by the interpreter and C libraries; prefixes
# Many tests name a metadata server of their own, so their forks run again the module that reads these at import.
_METADATA_MODULE = "google.auth.compute_engine._metadata"
_METADATA_VARIABLES = {"GCE_METADATA_HOST", "GCE_METADATA_IP", "GCE_METADATA_TIMEOUT", "NO_GCE_CHECK"}


class ForkServer:
    """It starts at the first call, with the variables in `env`, and serves one call at a time."""

    def __init__(self, env):
        self._env = env
        self._lock = threading.Lock()
        self._process = None

    def run(self, words, **options):
        """As subprocess.run of the command's script. None if a fork would behave otherwise, or the server is busy."""
        if not self._lock.acquire(blocking=False):
            return None
        try:
            if not self._process:
                self._start()
            if not self._suits(options["env"]):
                return None
            _send(self._process.stdin, (words, options))
            reply = self._receive()
        except BaseException:  # such as the test's timeout, after which the next call would get this one's reply
            self.close()
            raise
        finally:
            self._lock.release()
        if isinstance(reply, Exception):
            raise reply
        return reply

    def close(self):
        process, self._process = self._process, None
        if process:
            process.send_signal(signal.SIGINT)  # on which subprocess.run kills its child
            process.communicate()

    def _start(self):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self._process = subprocess.Popen([sys.executable, "-m", __name__], env=self._env, cwd=_ROOT, **pipes)
        self._read_at_import = self._receive()

    def _suits(self, env):
        changed = {name for name, _ in set(env.items()) ^ set(self._env.items())}
        return not any(name in self._read_at_import or name.startswith(_READ_AT_START) for name in changed)

    def _receive(self):
        assert self._process.stdout.peek(1), f"the fork server ended: {self._process.stderr.read().decode()}"
        return pickle.load(self._process.stdout)


def module_names(path=tuple(tpuctl.__path__), package="tpuctl"):
    """Those that the command may import, found without importing any."""
    for module in pkgutil.iter_modules(path):
        name = f"{package}.{module.name}"
        if name not in ("tpuctl.jax", "tpuctl.__main__", "tpuctl.pytest_plugin"):
            yield name
            if module.ispkg:
                yield from module_names([os.path.join(module.module_finder.path, module.name)], name)


def _send(stream, value):
    stream.write(pickle.dumps(value))
    stream.flush()


def _preload():
    """The names of the variables that were read meanwhile, and that a fork therefore cannot change."""
    names, kind = set(), type(os.environ)
    look_up = kind.__getitem__
    kind.__getitem__ = lambda environ, name: names.add(os.fsdecode(name)) or look_up(environ, name)
    for name in [*module_names(), *_LIBRARIES, _METADATA_MODULE]:
        importlib.import_module(name)
    kind.__getitem__ = look_up
    gc.freeze()  # or a fork's first collection would copy every page
    return names - _METADATA_VARIABLES - {"HOME"}  # google-auth looks there for a certificate, which no test has


def _serve():
    # Streams of our own, so that those in sys, which each fork uses, stay empty.
    with open(0, "rb", closefd=False) as requests, open(1, "wb", closefd=False) as replies:
        _send(replies, _preload())
        while requests.peek(1):
            words, options = pickle.load(requests)
            # subprocess does the fork, the pipes, the folder and the timeout. It never gets as far as its exec.
            command = partial(_be_the_command, words, options["env"])
            try:
                reply = subprocess.run(words, preexec_fn=command, restore_signals=False, **options)
            except (OSError, ValueError, subprocess.SubprocessError) as error:
                reply = error
            _send(replies, reply)


def _be_the_command(words, env):
    code = 1
    try:
        os.closerange(3, 256)  # subprocess waits for one of them to close
        is_changed = any(env.get(name) != os.environ.get(name) for name in _METADATA_VARIABLES)
        os.environ.clear()
        os.environ.update(env)
        if is_changed and env.get("GCE_METADATA_HOST"):  # without one, it would turn to the real address
            importlib.reload(sys.modules[_METADATA_MODULE])
        sys.argv, sys.orig_argv, sys.path[0] = words, [sys.executable, *words], os.path.dirname(words[0])
        gc.enable()  # subprocess turns it off for the fork
        with suppress(OSError), open("/proc/self/comm", "w") as name:
            name.write(os.path.basename(words[0]))
        exec(compile(Path(words[0]).read_text(), words[0], "exec"), {"__name__": "__main__"})
    except SystemExit as ending:
        code = ending.code or 0
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        try:
            atexit._run_exitfuncs()
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(code)


if __name__ == "__main__":
    _serve()
