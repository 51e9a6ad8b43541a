"""Who is to log in to a TPU that does not exist yet, and with which key."""

import getpass

from tpuctl.core.base.errors import TpuctlError
from tpuctl.core.base.messages import warn
from tpuctl.core.settings import Settings
from tpuctl.core.ssh.keys import gclouds_key, key_exists, make_key, public_key
from tpuctl.core.ssh.options import SshOptions, checked_user


def first_login(options: SshOptions, settings: Settings, *, may_make_key: bool) -> str | None:
    """As USER:KEY. A TPU is still made without it, since a key can be published once it is refused."""
    options = options.completed(settings)
    path = options.ssh_key or gclouds_key(settings)
    named = (value for keyword, value in options.extra_settings if keyword.lower() == "user")
    try:
        if may_make_key and not key_exists(path):
            make_key(path)
        user = checked_user(next(named, options.ssh_user) or getpass.getuser())
        return f"{user}:{public_key(path) if key_exists(path) else '(a new key)'}"
    except (TpuctlError, OSError, KeyError) as error:  # the last where the user has no name
        warn(f"the TPU is made without your key: {error}")
        return None
