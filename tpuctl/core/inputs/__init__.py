"""Files from outside as plain values, within the limits, with errors that name a bad value's place."""
