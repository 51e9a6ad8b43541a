"""Asking for TPUs, keeping a job going on them, and giving them back.

`order` checks what is wanted, `supervisor/` decides each step, `tpu_api/` speaks to the API, and `driver` joins the
last two. These constants are here so that the command line can show them in its help without importing the rest.
"""

MAX_PREEMPTIONS = 100
MINUTES_IN_A_ZONE = 5  # for a request that only waits, where there are several zones
MINUTES_FOR_A_WAIT = 30
