"""Jobs: one command on several workers, whichever backend runs it. `runner` says what a backend has to offer.

This constant is here so that the command line can show it in its help without importing the rest.
"""

GRACE_SECONDS = 10  # from TERM to KILL
