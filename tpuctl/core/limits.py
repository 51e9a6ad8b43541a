"""Bounds on input, checked before anything of that size is built. The largest real slice has 18,432 devices."""

MAX_FILE_BYTES = 64 << 20
MAX_CONFIG_BYTES = 1 << 20
MAX_WIRE_BYTES = 8 << 20  # of a proto, or of XLA's text
MAX_PROGRAM_BYTES = 256 << 20  # of HLO text, also once it is unpacked
MAX_GROUP_MEMBERS = 4_000_000  # a program's devices, times the different ways in which it groups them
MAX_STEP_TOTAL = 10**24  # of the bytes in a step, or of the runs of one computation
MAX_REPLY_BYTES = 64 << 20  # of one reply from a server
MAX_LISTING_BYTES = 128 << 20  # of all the pages of a list
MAX_PAGES = 2000
MAX_NESTING = 32
MAX_VALUES = 5_000_000
MAX_YAML_VALUES = 1_000_000  # YAML is far slower to read than JSON
MAX_ALIASED_VALUES = 100_000
MAX_DEVICES = 131_072
MAX_LIST = 4 * MAX_DEVICES
MAX_SIDE = 1024
MAX_SLICES = 1024
MAX_AXES = 16
MAX_ARGUMENTS = 1_000_000
MAX_LEDGER_ENTRIES = 4096
MAX_LEDGER_KEYS = 1024
MAX_SPARE_BYTES = 16 << 20  # of the ledger's copy; a full one with the longest labels is smaller
MAX_LABEL_LENGTH = 200
MAX_LINE_BYTES = 1 << 20  # of a job's output; a longer line is passed on in parts
MAX_SETUP_BYTES = 1 << 20
MAX_SYNCED_FILES = 200_000
