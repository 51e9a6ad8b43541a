"""Others' published runs, their models, and what the planner makes of each."""

from functools import cache
from typing import NamedTuple

from tests.support.command import recorded
from tpuctl.core import PlanRequest
from tpuctl.core.inputs.fields import Field
from tpuctl.core.planning.fitted import FITTED
from tpuctl.core.planning.models.hugging_face import read_config
from tpuctl.core.planning.planner import make_plans

MODELS = {row["name"]: row for row in recorded("models.jsonl")}


@cache
def model_of(name):
    return read_config(Field(MODELS[name]["config"], name), name)


class Run(NamedTuple):
    """`seconds` is the time of a step or of a token, as published or else as the published rate gives it."""

    id: str
    model: str
    request: PlanRequest
    ran: bool
    seconds: float | None
    tokens_per_second: float | None

    @property
    def is_from_old_tables(self):
        """MaxText's tables of 2023, whose rows are many and alike."""
        return self.model.startswith("maxtext-")

    def planning(self, constants=FITTED):
        """What the source leaves unsaid is searched for, as it would be for a user."""
        return make_plans(model_of(self.model), self.request, constants)


def _run(row):
    serve, rate = row["job"] == "serve", row["tokens_per_second"]
    given = {
        name: row[name] for name in ("slices", "mesh", "seq", "prompt", "batch", "remat", "precision", "optimizer")
    }
    request = PlanRequest(**given, serve=serve, types=row["type"], accumulate=None if serve else row["accumulate"] or 1)
    seconds = row["step_seconds"] or (row["batch"] / rate if serve else None)
    return Run(row["id"], row["model"], request, row["outcome"] == "ran", seconds, rate)


RUNS = [_run(row) for row in recorded("published_runs.jsonl")]
