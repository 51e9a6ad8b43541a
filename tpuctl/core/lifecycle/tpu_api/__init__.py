"""The Cloud TPU API's side of a TPU's life. Its field names, states and errors stay in this folder."""

from tpuctl.core.cluster import OUR_LABELS

OWNER_LABEL = f"{OUR_LABELS}owner"  # its value is new for each request, so a reply that was lost can be made up for
GIVE_BACK_LABEL = f"{OUR_LABELS}give-back"  # its value stands for the command that is to delete it
