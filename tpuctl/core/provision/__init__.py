"""Getting TPUs, keeping a job going on them, and deleting them.

`order` checks what is wanted, `search` lists where to ask for it, `supervisor/` decides each step, a backend's
`Provider` speaks to its API, and `driver` joins the last two. These constants are here so that the command line can
show them without importing the rest.
"""

from tpuctl.core.cluster import OUR_LABELS

MAX_PREEMPTIONS = 100
MINUTES_IN_A_ZONE = 5  # for a request that only waits, where there are several zones
MINUTES_FOR_A_WAIT = 30
BOOT_DISK_GB = 100  # where it is ours to choose; it is about what the Cloud TPU API gives
OWNER_LABEL = f"{OUR_LABELS}owner"  # its value is new for each request, so a reply that was lost can be made up for
DELETE_AFTER_LABEL = f"{OUR_LABELS}give-back"  # its value stands for the command that is to delete it
