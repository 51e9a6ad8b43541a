"""The fake kubectl itself, which does what the test's process tells it. To start quickly it imports next to nothing."""

import _socket
import _thread
import marshal
import posix
import sys


def main(path, *words):
    connection = _socket.socket(_socket.AF_UNIX)
    connection.connect(path)
    connection.sendall(marshal.dumps((posix.getcwd(), words)))
    with open(connection.fileno(), "rb", closefd=False) as stream:
        reply = marshal.load(stream)
    print(reply.get("out", ""), end="", flush=True)
    print(reply.get("err", ""), end="", flush=True, file=sys.stderr)
    if "code" in reply:
        return reply["code"]
    if "run" not in reply:
        return wait_for_a_break(connection)
    _thread.start_new_thread(wait_for_a_break, (connection,))
    status = posix.waitstatus_to_exitcode(run(reply["run"], reply["env"], reply["stdin"], reply["tty"]))
    status = status if status >= 0 else 128 - status
    if status:
        print(f"command terminated with exit code {status}", file=sys.stderr, flush=True)
    return status


def wait_for_a_break(connection):
    connection.recv(1)
    posix.write(2, b"error: error reading from error stream: unexpected EOF\n")
    posix._exit(1)


def run(words, env, has_input, has_terminal):
    """The command has pipes and a session of its own, so that it outlives a killed kubectl, as it does in a pod."""
    if has_input and has_terminal:
        if posix.isatty(0):
            import os
            import pty

            os.environ.clear()
            os.environ.update(env, TERM="xterm")
            return pty.spawn(words)
        posix.write(2, b"Unable to use a TTY - input is not a terminal or the right kind of file\n")
    (its_input, given), (output, its_output), (errors, its_errors) = posix.pipe(), posix.pipe(), posix.pipe()
    ends = (its_input, its_output, its_errors)
    actions = [(posix.POSIX_SPAWN_DUP2, end, number) for number, end in enumerate(ends)]
    pid = posix.posix_spawn(words[0], words, env, file_actions=actions, setsid=True, setsigdef=[13])  # SIGPIPE
    for end in ends:
        posix.close(end)
    if has_input:
        _thread.start_new_thread(copy, (0, given, lambda: posix.close(given)))
    else:
        posix.close(given)
    copying = _thread.allocate_lock()
    copying.acquire()
    _thread.start_new_thread(copy, (errors, 2, copying.release))
    copy(output, 1, copying.acquire)
    return posix.waitpid(pid, 0)[1]


def copy(source, target, then):
    try:
        while data := posix.read(source, 1 << 16):
            while data:
                data = data[posix.write(target, data) :]
    except OSError:  # the reader has gone
        posix.close(source)
    then()


if __name__ == "__main__":
    try:
        posix._exit(main(*sys.argv[1:]))
    except KeyboardInterrupt:
        posix._exit(130)
