"""The pages of the manual that are written wholly from the code."""

import ast
import inspect
import sys
import textwrap

import tpuctl.core as library
from tests.support.command import ROOT
from tpuctl.cli.main import tpuctl as program
from tpuctl.core.planning.chips import CHIPS, GIB, PRICE_DATE
from tpuctl.core.planning.models.architectures import ARCHITECTURES
from tpuctl.core.planning.models.known import KNOWN

# Those that a caller makes. The others are returned, and library.md says what of them is public.
REQUESTS = ("TpuQuery", "TpuSpec", "JobRequest", "SshOptions", "PlacementRequest", "PlanRequest", "CoreRequest")
WITH_METHODS = ("Cores", "OrdinalSelector")
SAMPLES = {
    "resolve": [
        "tpuctl resolve train-0 -o json",
        "tpuctl resolve train-0 --rank 1 -o env",
        "tpuctl resolve train-0 --rank 1 -o tf-config",
        "tpuctl resolve train-0 -o hosts",
        "tpuctl resolve train-0 --external -o ssh-config",
        "tpuctl resolve train-0 train-1 -o ansible",
        "tpuctl resolve --from examples/group.yaml --from examples/instances.yaml",
        "tpuctl resolve --from examples/jobset.yaml",
    ],
    "list": ["tpuctl list --zone europe-west4-b -o json", "tpuctl list --all-zones -o csv"],
    "create": ["tpuctl create new -t v6e-16 --spot --source tpu --dry-run 2> /dev/null"],
    "assign": [
        "tpuctl assign -t v6e-4 --replicas 2 -o json",
        "tpuctl assign -t v6e-4 --replicas 2 -o csv",
        "tpuctl assign -t v6e-16 --replicas 3 --cores-per-replica 2 -o grid",
        "tpuctl assign -t v6e-64 --mesh data=8,model=8 --compare",
        "tpuctl assign --from examples/devices.json -t v5p-16 --replicas 4 --only-host 1 --batch-size 64 -o inputs",
        "tpuctl assign -t v6e-64 --mesh fsdp=16,tensor=4 --program examples/step.hlo -o json | grep -A 9 program",
    ],
    "verify": [
        "echo 'DeviceAssignment{replica_count=3, computation_count=1, Computation0{0 9 0}}' > bad.txt",
        "tpuctl verify bad.txt -t v6e-4 -o json",
        "tpuctl verify examples/signature.yaml -o json",
    ],
    "plan": ["tpuctl plan llama3.1-8b -t v6e-8 --seq 8192 --batch 24 -o explain"],
    "types": ["tpuctl types v6e-8 -o json"],
    "select-core": ["tpuctl select-core -t v3-8 --cores-per-replica 3 -o json"],
    "cores": ["tpuctl cores -o json"],
}


def commands(tpuctl):
    helps = {f"tpuctl {word}".strip(): tpuctl(word, "--help").out for word in ["", *program.commands]}
    helps["python -m tpuctl.jax"] = tpuctl.program(sys.executable, "-m", "tpuctl.jax", "--help").out
    return _page("Commands", "each command's `--help`", {name: _block("text", text) for name, text in helps.items()})


def output(tpuctl):
    """With no output yet, which `generated` fills in as on any page."""
    sections = {name: _block("console", "".join(f"$ {each}\n" for each in lines)) for name, lines in SAMPLES.items()}
    return _page("Sample output", "real output, which [Output formats](formats.md) explains", sections)


def catalog(tpuctl):
    rows = (
        f"| {name} | {chip.hbm / GIB:g} | {chip.hbm_rate / 1e9:,g} | {', '.join(chip.faster_precisions)} "
        f"| {chip.price:.2f} |\n"
        for name, chip in CHIPS.items()
    )
    sections = {
        "Generations": "These are published peaks, and none was measured here. `tpuctl types v6e` lists a generation's "
        f"sizes.\n\n{_block('text', tpuctl('types').out)}",
        "What plan assumes": f"The prices are on demand on {PRICE_DATE}, from a copy of Google's list.\n\n"
        "| Generation | Usable HBM of a device, GiB | Its GB/s | Twice the FLOPs in | US dollars a chip-hour |\n"
        f"|---|---|---|---|---|\n{''.join(rows)}",
        "Models": _listed("`plan` knows these names, also as Hugging Face spells them", KNOWN)
        + "\n"
        + _listed(
            "It reads configs of these `model_type`s, and MaxText's blocks that match them", sorted(ARCHITECTURES)
        ),
    }
    return _page("Hardware and models", "tpuctl's own catalog", sections)


def api(tpuctl):
    names = [*(name for name in library.__all__ if inspect.isfunction(getattr(library, name))), *REQUESTS, "Settings"]
    sections = {name: _entry(name, inspect.getsource(getattr(library, name))) for name in [*names, *WITH_METHODS]}
    # As text, since importing it would import JAX.
    sections["tune_mesh"] = "This one is in `tpuctl.jax`.\n\n" + _entry(
        "tune_mesh", (ROOT / "tpuctl/jax/tuning.py").read_text()
    )
    about = "the signatures and docstrings of `tpuctl.core`, which [The Python library](library.md) introduces"
    return _page("API reference", about, dict(sorted(sections.items(), key=lambda item: item[0].lower())))


def _entry(name, source):
    (node,) = (each for each in ast.parse(source).body if getattr(each, "name", None) == name)
    if isinstance(node, ast.FunctionDef):
        return _function(name, node)
    fields = [_field(each) for each in node.body if isinstance(each, ast.AnnAssign)]
    methods = {each.name: each for each in node.body if isinstance(each, ast.FunctionDef)}
    parameters = ["*", *fields] if name in REQUESTS else _parameters(methods["__init__"])
    public = (each for key, each in methods.items() if name in WITH_METHODS and key[0] != "_")
    parts = [_call(name, parameters), f"{ast.get_docstring(node)}\n"]
    return "\n".join([*parts, *(_function(f"{name}.{each.name}", each) for each in public)])


def _function(name, node):
    returned = "" if node.decorator_list else f" -> {_unquoted(node.returns)}"  # a context manager's would mislead
    return f"{_call(name, _parameters(node), returned)}\n{ast.get_docstring(node)}\n"


def _parameters(node):
    given = node.args
    padded = [None] * (len(given.args) - len(given.defaults)) + given.defaults
    by_position = [
        _parameter(each.arg, each.annotation, default)
        for each, default in zip(given.args, padded, strict=True)
        if each.arg != "self"
    ]
    by_name = [
        _parameter(each.arg, each.annotation, default)
        for each, default in zip(given.kwonlyargs, given.kw_defaults, strict=True)
    ]
    return [*by_position, *["*"] * bool(by_name), *by_name]


def _field(node):
    is_mapping = isinstance(node.value, ast.Call)  # a dataclass's `field`, with a factory
    return _parameter(node.target.id, node.annotation, ast.Dict([], []) if is_mapping else node.value)


def _parameter(name, annotation, default):
    return f"{name}: {_unquoted(annotation)}" + (f" = {ast.unparse(default)}" if default else "")


def _unquoted(annotation):
    return ast.unparse(annotation).replace("'", "")


def _call(name, parameters, returned=""):
    line = f"{name}({', '.join(parameters)}){returned}"
    if len(line) > 80:
        line = f"{name}(\n" + "".join(f"    {each},\n" for each in parameters) + f"){returned}"
    return _block("python", f"{line}\n")


def _listed(sentence, words):
    return textwrap.fill(f"{sentence}: {', '.join(f'`{word}`' for word in words)}.", 120, break_on_hyphens=False) + "\n"


def _block(language, text):
    return f"```{language}\n{text}```\n"


def _page(title, about, sections):
    return f"# {title}\n\n`make docs` writes this page from {about}.\n" + "".join(
        f"\n## {heading}\n\n{text}" for heading, text in sections.items()
    )
