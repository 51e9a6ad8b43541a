"""Runs whose deadline falls in the middle of their TLS handshakes, where an exit can crash OpenSSL."""

import sys
from concurrent.futures import ThreadPoolExecutor

from tests.support.cloud import HANG, pointing_at

NAMES = [f"n{number}" for number in range(8)]
# The imports are done once. Each child is then a whole run of the command, with a normal interpreter's exit.
RUNS = """
import os, sys
import googleapiclient.discovery, tpuctl.core.gcp.network, tpuctl.core.backends.cloud_tpu.client
import tpuctl.core.usecases.resolve
from tpuctl.cli.main import main
from tpuctl.core import ApiError, TpuQuery, resolve

caller, runs, *names = sys.argv[1:]
for run in range(int(runs)):
    if not (child := os.fork()):
        seconds = 0.03 + 0.2 * run / int(runs)
        if caller == "command":
            sys.argv[1:] = ["resolve", *names, "--timeout", str(seconds)]
            main()
        try:
            resolve(TpuQuery(names=names, timeout=seconds))
        except ApiError:
            sys.exit(7)
        sys.exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


def exit_codes_at_the_deadline(tpuctl, secure_cloud, runs):
    """Half of the runs are the command's and half the library's. The cloud's authority is in authority.pem."""
    for name in NAMES:
        secure_cloud.add(HANG, name=name)
    env = pointing_at(secure_cloud) | {"no_proxy": "127.0.0.1", "SSL_CERT_FILE": "authority.pem"}

    def exit_codes(caller):
        return tpuctl.program(sys.executable, "-c", RUNS, caller, runs // 2, *NAMES, env=env, timeout=280).lines

    with ThreadPoolExecutor(2) as threads:
        codes = [int(code) for half in threads.map(exit_codes, ["command", "library"]) for code in half]
    assert 0 < len(secure_cloud.seen) < runs * len(NAMES)  # some deadlines fell before the handshakes ended, some after
    return codes
