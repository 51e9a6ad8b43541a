"""The public library: every name here, and nothing else, keeps working from release to release.

The names are listed once, in `__init__.pyi`, where editors and type checkers read them too. Each is imported when it
is first used, so that a command pays only for the part that it needs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
