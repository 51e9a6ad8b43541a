"""The commands that reach a TPU's workers over ssh, and what they share."""
