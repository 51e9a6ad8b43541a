"""Files from outside as plain values, within the limits, with errors that name a bad value's place."""

SCHEMA = 1  # the format version of the config, and of every JSON or YAML document that tpuctl writes
