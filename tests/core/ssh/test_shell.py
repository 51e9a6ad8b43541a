"""A shell's messages, with a local bash in the place of ssh and a pipe that passes on one byte at a time."""

import sys
from contextlib import closing

from tpuctl.core.ssh.pool import ShellPool
from tpuctl.core.ssh.shell import Host, Shell

TRICKLE = "import os, time\nwhile byte := os.read(0, 1): os.write(1, byte); time.sleep(0.001)"


def test_a_message_is_cut_out_of_a_line_however_it_is_split():
    command = ["bash", "-c", f'bash -s | {sys.executable} -S -c "$0"', TRICKLE]
    with closing(ShellPool()) as pool:
        shell = pool.add(Shell(Host(0, "w", "here", ""), command, ()))
        pool.finish([shell])
        answer = shell.call(["eval", r"printf 'a\036b\036'; tell news c d; printf 'e\036'; false"])
        pool.finish([shell])
    assert (answer.stdout, answer.messages, answer.status) == (b"a\x1eb\x1ee\x1e", [("news", "c d")], 1)
