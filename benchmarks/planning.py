"""The planner against published runs, with each run's model left out of the fit, and the time of its searches."""

import statistics
from collections import Counter
from dataclasses import replace

from benchmarks.fitting import error_of, held_out_plans
from benchmarks.timing import BASELINE, command, medians, ratio
from tests.support.published_runs import MODELS, RUNS, model_of

SEARCHES = (
    "llama3.1-70b --seq 8192 --batch 512 --tokens 100e9 --within 7d",
    "llama3.1-405b",
    "deepseek3-671b --seq 8192 --batch 512 --tokens 100e9 --within 7d",
    "deepseek3-671b --seq 4096 --batch 15360",
    "gpt-oss-120b --seq 8192 --batch 1280",
    "qwen3-235b-a22b --seq 32768 --batch 3840",
    "qwen3-30b-a3b --seq 32768 --batch 1024 --tokens 100e9 --within 7d",
    "deepseek3-671b --serve --prompt 1024 --batch 512",
)


def measure(tpuctl):
    counts = [
        abs(getattr(model_of(name), key) / row[key] - 1)
        for name, row in MODELS.items()
        for key in ("parameters", "active_parameters")
        if row[key]
    ]
    yield f"Parameters of {len(MODELS)} models, at worst", f"{max(counts):.2%}", "0.5%"
    yield from _times(list(held_out_plans()))
    yield from _verdicts()
    yield _published_meshes()
    baseline, *times = medians(tpuctl, [BASELINE, *(command(f"plan {each}") for each in SEARCHES)], rounds=10)
    for search, seconds in zip(SEARCHES, times, strict=True):
        yield f"`plan {search}`, over `import click`", ratio(seconds, baseline), "20x"


def _times(held_out):
    training = [each for each in held_out if not each[0].request.serve]
    serving = [each for each in held_out if each[0].request.serve]
    for name, pairs, target in (
        ("A training step", training, "8% and 45%"),
        ("The tables of 2023 among those", [each for each in training if each[0].is_from_old_tables], ""),
        ("The others", [each for each in training if not each[0].is_from_old_tables], ""),
        ("A served token", serving, "18% at the median"),
        ("Under a server", [each for each in serving if each[0].request.prompt], ""),
        ("Decoding alone", [each for each in serving if not each[0].request.prompt], ""),
    ):
        yield _spread(name, [error_of(*each) for each in pairs], target)
    yield _spread(
        "Served tokens a second", [abs(plan.tokens_per_second / run.tokens_per_second - 1) for run, plan in serving], ""
    )


def _spread(name, errors, target):
    figures = statistics.median(errors), statistics.quantiles(errors, n=10, method="inclusive")[-1], max(errors)
    return (
        f"{name} ({len(errors)} runs): median, 90th percentile, worst",
        ", ".join(f"{each:.1%}" for each in figures),
        target,
    )


def _verdicts():
    """No constant of the memory is fitted."""
    for ran, name, target in ((True, "ran", "75% fit, and none is too big"), (False, "ran out", "at most 3 fit")):
        counts = Counter(run.planning().plans[0].verdict for run in RUNS if run.ran == ran)
        measured = ", ".join(f"{counts[verdict]} {verdict}" for verdict in ("fits", "tight", "too-big"))
        yield f"The verdicts of {counts.total()} runs that {name}", measured, target


def _published_meshes():
    runs = [run for run in RUNS if run.seconds and run.request.mesh and not run.request.serve]
    searched = (run._replace(request=replace(run.request, mesh=None)).planning().plans[0] for run in runs)
    close = sum(
        run.planning().plans[0].step_seconds <= 1.05 * best.step_seconds
        for run, best in zip(runs, searched, strict=True)
    )
    return "Published training meshes within 5% of the best that is found", f"{close} of {len(runs)}", ""
