"""Planning: the slices and meshes that a model can run on, with their memory, time and cost."""

import os

from tpuctl.core.base import arguments
from tpuctl.core.base.messages import warn
from tpuctl.core.planning.models.reader import find_model
from tpuctl.core.planning.planner import make_plans
from tpuctl.core.planning.plans import Planning
from tpuctl.core.planning.request import PlanRequest


def plan(model: str | os.PathLike[str], request: PlanRequest | None = None) -> Planning:
    """Plan for the model in a file or a folder, or for a well-known one. If nothing will do, the result says why."""
    request = arguments.instance_or_default("request", request, PlanRequest)
    planning = make_plans(find_model(arguments.path("model", model)), request)
    warn(*planning.notes)
    return planning
