"""The commands that make and delete TPUs."""
