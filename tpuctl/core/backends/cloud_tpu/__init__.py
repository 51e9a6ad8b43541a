"""The Cloud TPU API. It calls a TPU a *node*, and a request for some a *queued resource*."""

from tpuctl.core.base.errors import InputError


class NoSuchMethodError(InputError):
    """The version of the API that was chosen lacks something, as v1 lacks queued resources."""

    def __init__(self, name: str) -> None:
        super().__init__(f"this version of the API has no {name}", "Use `api_version='v2'`.")
