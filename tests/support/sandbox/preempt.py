"""Take a TPU of the sandbox away as Google would: a notice, SIGTERM, and then the power."""

import argparse
import os
import signal
import sys
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen


def main(url, *words):
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    parser = argparse.ArgumentParser(prog="preempt", description=__doc__)
    parser.add_argument("name", metavar="NAME")
    name = parser.parse_args(words).name
    headers = {"Authorization": f"Bearer {os.environ.get('CLOUDSDK_AUTH_ACCESS_TOKEN')}"}
    try:
        urlopen(Request(f"{url}/preempt?{urlencode({'name': name})}", headers=headers, method="POST")).close()
    except HTTPError as error:
        missing = f"no running TPU is named {name}; see `tpuctl list --all-zones`"
        sys.exit(f"preempt: {missing if error.code == 404 else error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
