import socket
import subprocess
from contextlib import suppress

from tests.support.command import wait_until
from tests.support.workers import bash


def test_the_command_stays_a_list_and_the_streams_and_status_are_its_own(tpuctl, make_pod):
    pod = make_pod({"a": 1, "b": 1})
    line = 'echo "$HOME|$0|$1"; cat; echo err >&2; exit 42'
    result = tpuctl("ssh a b --worker 1", bash(line), ["a  b", "$(touch marker)"], stdin=b"\0in", code=42)
    assert (result.out, result.err) == (f"{pod.workers[1].home}|a  b|$(touch marker)\n\0in", "err\n")
    assert [worker.logins for worker in pod.workers] == [0, 1]


def test_with_no_command_it_is_a_login(tpuctl, pod):
    assert tpuctl("ssh train", stdin="echo $0; exit 3\n", code=3).lines[-1] == "-bash"


def test_no_connection_is_255_and_no_tpu_is_not(tpuctl, cloud, pod):
    assert "refused the key" in tpuctl.fails(255, f"ssh train --ssh-key {pod.key} --ssh-user alice -- true")
    assert "no rank 2" in tpuctl.fails(2, "ssh train --worker 2")


def test_a_command_gets_a_terminal_only_from_one(tpuctl, pod):
    assert tpuctl.on_terminal("ssh train -- tty", stdin=subprocess.DEVNULL)[1].strip().endswith("not a tty")
    result = tpuctl.program("script", "-qec", "tpuctl ssh train -- tty", "/dev/null")
    assert "/dev/pts/" in result.out


def test_a_port_is_forwarded_for_as_long_as_the_command_runs(tpuctl, pod):
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_server(("127.0.0.1", 0)) as taken:
        there, here = server.getsockname()[1], taken.getsockname()[1]
        assert "cannot listen to port" in tpuctl(f"ssh train -L {here}:{there} -- true", code=255).err
        taken.close()
        tunnel = tpuctl.start(f"ssh train --worker 1 -L {here}:{there}", stdin=subprocess.DEVNULL)
        with wait_until(lambda: connected(here)) as client, server.accept()[0] as served:
            client.sendall(b"board")
            assert served.recv(5) == b"board"
        tunnel.terminate()
        tunnel.wait(30)
        assert (
            not connected(here)
            and f"forwarding http://127.0.0.1:{here} to port {there} of rank 1" in tunnel.stderr.read()
        )
    assert "is not a port" in tpuctl.fails(2, "ssh train -L 1:other-host:2")


def connected(port):
    with suppress(ConnectionRefusedError):
        return socket.create_connection(("127.0.0.1", port))
    return None
