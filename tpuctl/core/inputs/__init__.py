"""Files from outside as plain values, within the limits, with errors that name a bad value's place."""

SCHEMA = 1  # the format version of the config, and of every JSON or YAML document that tpuctl writes
ODD_SPACE = r"[\xa0\u2000-\u200a\u202f\u3000]"  # a no-break space and its kin, which web pages and chats put in
