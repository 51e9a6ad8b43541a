"""Jobs: one command on several workers, whichever backend runs it. `runner` says what a backend has to offer.

These constants are here so that the command line can show them in its help without importing the rest.
"""

GRACE_SECONDS = 10  # from TERM to KILL
SILENCE_SECONDS = 30  # after which both ends take a connection for dead
