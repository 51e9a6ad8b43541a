"""Checks that need the real cluster, or the peers that `make lab` installs."""
