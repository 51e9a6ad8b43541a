"""The README's job, getting started and the guides, typed as they are written.

A page's `sh` blocks are one script, which stops at its first failure. Only what cannot be had here has a stand-in.
"""

import re

import pytest

from tests.support.command import ROOT, write_script
from tests.support.generated import PAGES

# For each page, what its reader should see, in order.
IN_THE_SANDBOX = {
    "README.md": ["cheapest", "rank 0 of 4 finished 5 steps"],
    "docs/getting-started/install.md": ["tpuctl 0.", "NAME"],
    "docs/getting-started/first-job.md": [
        "4 workers",
        "[3] this worker is set up",
        "finished 5 steps",
        "running",
        "is deleted",
    ],
    "docs/getting-started/no-cloud.md": ["preemption 1 of", "finished 8 steps, resumed after step"],
    "docs/guides/spot-training.md": ["[0] wrote out/result.txt", "in all: 1 attempt"],
    "docs/guides/maxtext.md": [
        "[0] -m maxtext.trainers.pre_train.train model_name=llama3.1-8b ici_fsdp_parallelism=32 "
    ],
    "docs/guides/ci.md": ["ci-7", "wrote out/result.txt"],
}
ON_THIS_MACHINE = {"docs/guides/choosing-a-slice.md": ["What would help"], "docs/guides/sharing-a-host.md": []}
SANDBOX_WORKERS = 8
ON_GKE = "docs/guides/gke.md"
_UV = """[ $1 = pip ] && exit
mkdir -p ~/venv/bin && cd ~/venv/bin && touch activate && echo 'echo "$*"' > python && chmod +x python"""


def follow(tpuctl, page, expected):
    script = "".join(re.findall(r"(?s)```sh\n(.*?)```", (ROOT / page).read_text()))
    # Nobody is there to answer its question.
    script = re.sub(r"(?m)^tpuctl delete \S+$", r"\g<0> --yes", script)
    result = tpuctl.shell(f"set -e; exec 2>&1; make() {{ :; }}; pip() {{ :; }}; gcloud() {{ :; }}\n{script}")
    assert result.code == 0 and re.search(".*".join(map(re.escape, expected)), result.out, re.DOTALL), result.out


def test_every_page_with_a_script_is_followed():
    tutorials = [page for page in PAGES if re.match("README|docs/(getting-started|guides)/", page)]
    with_scripts = {page for page in tutorials if "```sh\n" in (ROOT / page).read_text()}
    assert with_scripts == {*IN_THE_SANDBOX, *ON_THIS_MACHINE, ON_GKE}


@pytest.mark.parametrize("page", IN_THE_SANDBOX)
def test_in_the_sandbox(sandbox, page):
    sandbox.tpuctl.env["RUN_ID"] = "7"
    for folder in sandbox.root.glob("pod/w*/bin"):
        write_script(folder / "pip", "")
        write_script(folder / "uv", _UV)
    follow(sandbox.tpuctl, page, IN_THE_SANDBOX[page])
    assert sandbox.project.states() == {}


def test_the_concepts_on_one_tpu(sandbox):
    sandbox.tpuctl.write("tokenizer.model", "")
    for page in ("creating", "compute-engine"):
        follow(sandbox.tpuctl, f"docs/concepts/{page}.md", ["is ready"])
    sandbox.tpuctl.env["TPUCTL_ZONE"] = "us-east5"
    follow(sandbox.tpuctl, "docs/concepts/launch-settings.md", [])
    follow(sandbox.tpuctl, "docs/concepts/files.md", ["copying 1 file", "copying 4 files"])


@pytest.mark.parametrize("page", ON_THIS_MACHINE)
def test_on_this_machine(tpuctl, page):
    tpuctl.write("train.py", "import os; print(os.environ['TPU_VISIBLE_CHIPS'])")
    tpuctl("select-core -t v6e-4 -- true")
    follow(tpuctl, page, ON_THIS_MACHINE[page])
    logs = [path.read_text() for path in tpuctl.folder.glob("*.log")]
    assert len(logs) == 6 * ("sharing" in page) and set(logs) <= {f"{chip}\n" for chip in range(4)}


@pytest.mark.fake_only
def test_on_gke(tpuctl, cluster):
    tpuctl.env["IMAGE"] = cluster.image
    tpuctl.folder = tpuctl.write("first-job/train.py", (ROOT / "examples/first-job/train.py").read_text()).parent
    follow(tpuctl, ON_GKE, ["[3] wrote out/result.txt", "4 workers", "gcsfuse.csi.storage.gke.io"])
    assert len(list(tpuctl.folder.glob("tpuctl-results/*/*/out/result.txt"))) == 4 and not cluster.list("JobSet")
