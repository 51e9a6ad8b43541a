"""Work on a TPU's workers, through the system's OpenSSH: shells, jobs, copying, and checks.

Nothing here knows how a TPU is found. These constants are here so that the command line can show them in its help
without importing the rest.
"""

ROUTES = ("internal", "external", "iap")
GRACE_SECONDS = 10  # from TERM to KILL
SILENCE_SECONDS = 30  # after which both ends take a connection for dead
