"""Reaching workers through the system's OpenSSH: its settings and keys, a shell on each worker, and the VMs' runner.

`runner.py` opens one `bash -s` on each worker, and sends it the functions in `scripts/`. All that follows is calls to
that shell. Its answers come back in band, behind a random token, as `shell.py` explains. Host keys, and a place for the
user's key, come from the source's `LoginKeys`. One thread serves all the shells, and a second sends the heartbeats.

`calls.py` makes rounds of calls for work that can be done again after a lost connection. `sync.py` gathers what the
pure `files/comparison.py` decides from. `uploads.py` and `downloads.py` carry `cp`, and all that comes down passes
through `files/destination.py`. They use tar and not rsync, which a worker may lack, and which cannot compare three
ways. `jobs/results.py` decides whether a TPU may be deleted after a fetch.

On a worker, a job is a supervising subshell that belongs to no connection, and two more that store its streams.
Starting it claims a file, so a call that had no answer can be repeated. The supervisor does the killing, so a stop that
has been asked for is finished even if the client goes. A worker cannot tell a killed client from a lost one, so
`last_word.py` tells it. That code is bash because every worker has it, and it starts much sooner than Python.
"""

ROUTES = ("internal", "external", "iap")
