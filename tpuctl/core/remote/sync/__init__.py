"""Copying a folder to the workers, with nothing on them but bash, coreutils and tar."""
