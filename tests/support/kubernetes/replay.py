"""A kubectl that gives the recorded answers of a real one."""

import copy
import json
from functools import cache

from tests.support.command import recorded, write_script
from tests.support.kubernetes.scene import SAVING

RECORDING = "kubectl.jsonl"
# An answer is three files, named for the question with its slashes taken out. A test's own come first.
_SCRIPT = """
answer="{folder}/$(printf %s "$*" | tr / _)"
[ -f "$answer.code" ] || answer="{recorded}/${{answer##*/}}"
[ -f "$answer.code" ] || {{ echo "$*" >> "{folder}/unexpected"; exit 99; }}
cat "$answer.out"; cat "$answer.err" >&2; read -r code < "$answer.code"; exit "$code"
"""


@cache
def answers():
    """By question: the exit status, the output and the message. Lists name their objects, each recorded once."""
    rows = recorded(RECORDING)
    objects = {row["object"]["metadata"]["uid"]: row["object"] for row in rows if "object" in row}

    def whole(output):
        if isinstance(output, dict):
            return output | {"items": [objects[uid] for uid in output["items"]]}
        return objects.get(output)

    return {row["args"]: (row["code"], whole(row["stdout"]), row["stderr"]) for row in rows if "args" in row}


def saved_objects(*names):
    """Copies of the recorded objects whose names begin with any of these."""
    return copy.deepcopy([each for each in answers()[SAVING][1]["items"] if each["metadata"]["name"].startswith(names)])


def as_list(objects):
    return {"apiVersion": "v1", "kind": "List", "items": objects}


@cache
def _files():
    return {
        question: {"code": f"{code}\n", "out": json.dumps(output) if output else "", "err": message}
        for question, (code, output, message) in answers().items()
    }


def write_recorded(folder):
    """Once for all tests."""
    for question, files in _files().items():
        _write(folder, question, files)
    return folder


def _write(folder, question, files):
    for suffix, text in files.items():
        (folder / "new").write_text(text)
        (folder / "new").replace(folder / f"{question.replace('/', '_')}.{suffix}")


class Replay:
    def __init__(self, folder, recorded_answers):
        self._folder = folder / "answers"
        self._folder.mkdir()
        write_script(folder / "bin/kubectl", _SCRIPT.format(folder=self._folder, recorded=recorded_answers))

    @property
    def unexpected(self):
        path = self._folder / "unexpected"
        return path.read_text().splitlines() if path.exists() else []

    def answer(self, question, *, like):
        """From now on, give it the answer to another question."""
        _write(self._folder, question, _files()[like])

    def answer_with(self, question, output):
        _write(self._folder, question, {"code": "0\n", "out": json.dumps(output), "err": ""})
