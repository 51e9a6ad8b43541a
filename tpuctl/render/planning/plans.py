"""Plans as a table, and as a document."""

from contextlib import suppress
from dataclasses import fields
from typing import Any

from tpuctl.core.base.errors import InputError
from tpuctl.core.inputs import SCHEMA
from tpuctl.core.planning.estimate import TIGHT
from tpuctl.core.planning.plans import Plan, Planning
from tpuctl.render.colours import VERDICTS, Styled
from tpuctl.render.planning import next_steps, wording
from tpuctl.render.screen import Screen, command_lines
from tpuctl.render.tables import padded_table
from tpuctl.render.text import lines

_SECONDARY = ("slices", "memory_gib", "batch", "mesh", "remat", "accumulate", "bound", "cache_gib", "most_sequences")


def table(planning: Planning, screen: Screen) -> str:
    rows = [_row(planning, each) for each in planning.plans]
    after = ["", *wording.caveats(planning)]
    for each in planning.plans:
        if settling := list(next_steps.settling(planning, each, screen)):
            after += ["", f"{wording.hardware(each)} with {wording.mesh(each.mesh)}: {settling[0]}", *settling[1:]]
    if commands := next_steps.commands(planning):
        after += [
            "",
            "To place and to create the first:",
            *(line for each in commands for line in command_lines(each, screen)),
        ]
    body = padded_table(list(rows[0]), [list(row.values()) for row in rows], screen, fold_first=_SECONDARY)
    return lines([wording.heading(planning)]) + body + lines(after)


def _row(planning: Planning, plan: Plan) -> dict[str, object]:
    request = planning.request
    row: dict[str, object] = {"plan": plan.reasons, "type": plan.type, "slices": plan.slices}
    row["mesh"] = wording.mesh(plan.mesh)
    if not request.batch:
        row["batch"] = plan.batch
    if not request.serve:
        row |= {"remat": plan.remat, "accumulate": plan.accumulate}
    row["memory_gib"] = f"{wording.gib(plan.memory_bytes)} of {wording.gib(plan.hbm_bytes)}"
    row["verdict"] = Styled(plan.verdict, VERDICTS[plan.verdict])
    if request.serve:
        row |= {"cache_gib": wording.gib(plan.cache_bytes or 0), "most_sequences": plan.most_sequences}
    row["token" if request.serve else "step"] = wording.step(plan)
    row["bound"] = plan.bound
    if request.serve or plan.days is None:
        row["tokens/s"] = wording.figure(plan.tokens_per_second)
    if plan.days is None or plan.cost is None:
        return row | {"cost/1m_tokens": f"${wording.figure(plan.cost_per_million_tokens)}"}
    return row | {"days": wording.figure(plan.days), "cost": f"${wording.figure(plan.cost)}"}


def document(planning: Planning) -> dict[str, Any]:
    model, request = planning.model, planning.request
    job = ("serve", "seq", "prompt", "precision", "cache_precision", "optimizer", "tokens")
    return {
        "schema": SCHEMA,
        "model": {name: getattr(model, name) for name in ("name", "architecture", "parameters", "active_parameters")},
        "job": {name: getattr(request, name) for name in job},
        "problem": planning.problem,
        "plans": [_plan(planning, each) for each in planning.plans],
    }


def _plan(planning: Planning, plan: Plan) -> dict[str, Any]:
    record = {each.name: getattr(plan, each.name) for each in fields(plan)}
    record |= {"reasons": list(plan.reasons), "error": plan.error._asdict(), "compile_command": None}
    if plan.verdict == TIGHT:
        with suppress(InputError):
            record["compile_command"] = next_steps.compile_command(planning, plan)
    return record
