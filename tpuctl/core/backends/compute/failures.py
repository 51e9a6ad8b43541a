"""The errors that Compute Engine lists in an operation, a group or a member. Each has a word for its code."""

from collections.abc import Iterable
from typing import NamedTuple

from tpuctl.core.inputs.fields import Field

NO_QUOTA = "QUOTA_EXCEEDED"


class Failure(NamedTuple):
    code: str
    message: str
    quota: str | None = None  # the metric, its limit and its place, in words

    def __str__(self) -> str:
        if self.code != NO_QUOTA:
            return self.message
        return f"no quota{f' of {self.quota}' if self.quota else ''}: {self.message}"


def failures_in(*lists: Field) -> list[Failure]:
    """Each has its entries in `errors`. A lack of quota comes first, since waiting cures the others and not that."""
    return quota_first(read_failure(entry) for each in lists for entry in each["errors"].items())


def quota_first(failures: Iterable[Failure]) -> list[Failure]:
    return sorted(failures, key=lambda failure: failure.code != NO_QUOTA)


def read_failure(entry: Field) -> Failure:
    code = (entry["code"].optional_text() or "").upper()
    quota = next((each["quotaInfo"] for each in entry["errorDetails"].items() if each["quotaInfo"]), None)
    return Failure(
        code, entry["message"].optional_text() or code or "no reason is given", _quota(quota) if quota else None
    )


def _quota(info: Field) -> str | None:
    metric = info["metricName"].optional_text() or info["limitName"].optional_text()
    limit = info["limit"].value
    stated = [f"{key} {value}" for key, value in sorted(info["dimensions"].texts().items())]
    stated += [f"limit {limit:g}"] if isinstance(limit, (int, float)) else []
    return metric and (f"{metric} ({', '.join(stated)})" if stated else metric)
