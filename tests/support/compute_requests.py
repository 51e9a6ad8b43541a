"""Comparing our requests to Compute Engine with gcloud's: the same cases in our words, and what may differ."""

import json
import re

from tests.support.command import recorded

FITTINGS = (
    "--boot-disk-size 100GB --scopes cloud-platform --service-account trainer@demo.iam.gserviceaccount.com "
    "--label team=ml --tags tpu --metadata startup-script=true --network ml --subnetwork ml --internal-ips"
)
CASES = {
    "v6e-8 single host spot": "-t v6e-8 --spot",
    "v6e-16 on demand": "-t v6e-16",
    "v6e-16 spot": "-t v6e-16 --spot",
    "tpu7x-16 flex-start": "-t tpu7x-16 --flex-start 4h --zone us-central1-c",
    "tpu7x-16 reservation": "-t tpu7x-16 --reservation my-reservation --zone us-central1-c",
    "tpu7x-8 single host flex-start": "-t tpu7x-8 --flex-start 4h --valid-for 2h --zone us-central1-c",
    "tpu7x-8 single host reservation": "-t tpu7x-8 --reservation my-reservation --zone us-central1-c",
    "v5p-8 single host on demand": "-t v5p-8",
    "v6e-16 spot with every fitting": f"-t v6e-16 --spot {FITTINGS}",
}


def rows_of(case):
    return [row for row in recorded("compute_requests.jsonl") if row["case"] == case]


def comparable(method, path, body):
    """Without what is only another spelling: links are paths, the parts have one name, and a template is global."""
    text = json.dumps([method, path.partition("?")[0], body])
    text = re.sub(r"t-tpuctl-[0-9a-f]{8}", "t", re.sub(r"https?://[\w.:]+/compute/v1/", "", text))
    text = re.sub(r"regions/[\w-]+/instanceTemplates", "global/instanceTemplates", text)
    method, path, body = json.loads(text.replace("zones/-/imageFamilyViews", "global/images/family"))
    if path.endswith("instanceTemplates"):
        body.pop("region", None)
    return method, path, body


def differences(ours, theirs, path=""):
    """Our value at each path where the two differ, which is None where only gcloud has one."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        inner = (differences(ours.get(key), theirs.get(key), f"{path}.{key}") for key in {*ours, *theirs})
        return {key: value for each in inner for key, value in each.items()}
    if isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs) == 1:
        return differences(ours[0], theirs[0], path)
    return {} if ours == theirs else {path.removeprefix(".properties").lstrip("."): ours}
