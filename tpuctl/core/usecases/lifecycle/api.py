"""Opening the API for a use case that may last for days."""

import os
from dataclasses import replace

from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.cluster.sources.registry import Sources
from tpuctl.core.deadline import Deadline
from tpuctl.core.lifecycle import MINUTES_FOR_A_WAIT
from tpuctl.core.lifecycle.tpu_api.provider import seconds_for_an_action
from tpuctl.core.settings import Settings


def sources_for(query: TpuQuery, settings: Settings, version: str | None) -> Sources:
    """Their deadline is for the settings and the credentials. It is started again for each action."""
    deadline = Deadline(seconds_for_an_action(seconds_for_a_wait(query)))
    return Sources(replace(query, api_version=version), settings, deadline)


def seconds_for_a_wait(query: TpuQuery, seconds_in_queues: float = 0) -> float:
    return query.timeout or 60 * MINUTES_FOR_A_WAIT + seconds_in_queues


def new_run_id() -> str:
    return os.urandom(8).hex()
