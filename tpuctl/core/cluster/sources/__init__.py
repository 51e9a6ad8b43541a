"""Where descriptions of TPUs come from."""
