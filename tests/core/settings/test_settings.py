import pytest

from tests.support.cloud import ZONE, as_metadata_server, node
from tests.support.command import CLOSED

GCLOUD_CONFIG = "home/.config/gcloud/configurations/config_default"
ALIAS = "clusters:\n  prod: {project: demo, zone: b-2, names: [y, x]}\n"


def test_each_source_outranks_the_next(tpuctl, cloud):
    def zone(options=""):
        return next(line for line in tpuctl(f"-v list {options}").err.splitlines() if line.startswith("zone "))

    tpuctl.env |= as_metadata_server(cloud, {"instance/zone": "projects/1/zones/z-0"}) | {"TPUCTL_ZONE": None}
    assert zone() == "zone z-0: from this VM's metadata"
    tpuctl.write("home/.config/gcloud/active_config", "work\n")
    tpuctl.write("home/.config/gcloud/configurations/config_work", "[compute]\nzone = z-1\n")
    assert zone() == "zone z-1: from gcloud's configuration work"
    tpuctl.env["CLOUDSDK_COMPUTE_ZONE"] = "z-2"
    assert zone() == "zone z-2: from CLOUDSDK_COMPUTE_ZONE"
    tpuctl.configure("zone: z-3")
    assert zone() == "zone z-3: from the config"
    tpuctl.env["TPUCTL_ZONE"] = "z-4"
    assert zone() == "zone z-4: from TPUCTL_ZONE"
    assert zone("--zone z-5") == "zone z-5: from --zone"
    assert [
        seen.path.split("/")[5] for seen in cloud.seen if seen.path.endswith("/nodes") and "/-/" not in seen.path
    ] == [f"z-{n}" for n in range(6)]


def test_an_alias(tpuctl, cloud):
    tpuctl.env |= {"TPUCTL_ZONE": None, "TPUCTL_PROJECT": None}
    tpuctl.configure(f"zone: {ZONE}\n{ALIAS}")
    for name in "xy":
        cloud.add(node(name, zone="b-2"))
    assert [tpu["name"] for tpu in tpuctl("resolve prod -o json").json["slices"]] == ["y", "x"]


def test_no_project(tpuctl):
    assert "--project" in tpuctl.fails(2, "resolve a")
    assert "display name" in tpuctl.fails(2, "resolve a --project", ["My Project"])


def test_the_working_directory_is_never_read(tpuctl):
    for name in ("config.yaml", "tpuctl/config.yaml", "tpuctl.yaml"):
        tpuctl.write(name, "project: planted")
    assert "no project" in tpuctl.fails(2, "resolve a", env={"XDG_CONFIG_HOME": "."})


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("porject: a", "Did you mean project?"),
        ("zone: a\nzone: b", "duplicate key 'zone' on line 2"),
        ("zone: a\nZone: b", "duplicate"),
        ("clusters: {a: {name: [x]}}", "Did you mean names?"),
        ("clusters: [a]", "clusters should be a mapping"),
        ("host: {bounds: {2: '2,2,1'}}", "product of 2"),
        ("host: {chip_ids: [1, 1]}", "two chips one id"),
        ("host:\n\tchip_ids: [1]", "tabs"),
        ("zone: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("schema: 2", "Upgrade"),
    ],
)
def test_a_bad_config(tpuctl, text, named):
    assert named in tpuctl.fails(2, "assign -t v6e-4 --config", tpuctl.write("mine.yaml", text))


def test_a_named_config_must_exist(tpuctl):
    assert "gone.yaml" in tpuctl.fails(2, "cores -t v6e-4", env={"TPUCTL_CONFIG": "gone.yaml"})


def test_google_cloud_project_comes_last(tpuctl, cloud):
    def project():
        return next(line for line in tpuctl("-v list").err.splitlines() if line.startswith("project "))

    tpuctl.env |= {"TPUCTL_PROJECT": None, "GOOGLE_CLOUD_PROJECT": "general"}
    assert project() == "project general: from GOOGLE_CLOUD_PROJECT"
    tpuctl.env |= as_metadata_server(cloud, {"project/project-id": "demo"})
    assert project() == "project demo: from this VM's metadata"


def test_gclouds_endpoint_comes_after_ours(tpuctl, cloud):
    cloud.add(node("a"))
    variable = "CLOUDSDK_API_ENDPOINT_OVERRIDES_TPU"
    tpuctl("resolve a", env={variable: f"http://{CLOSED}/"})
    del tpuctl.env["TPUCTL_API_ENDPOINT"]
    tpuctl(f"resolve a --discovery-url {cloud.url}/discovery/tpu/v2", env={variable: f"http://{CLOSED}/"})
    tpuctl("resolve a", env={variable: f"{cloud.url}/"})
    tpuctl.write(GCLOUD_CONFIG, f"[api_endpoint_overrides]\ntpu = {cloud.url}/\n")
    tpuctl("resolve a")


def test_a_broken_gcloud_configuration_stops_only_those_who_need_its_project(tpuctl, cloud):
    cloud.add(node("a"))
    tpuctl.write(GCLOUD_CONFIG, "no section")
    assert tpuctl("resolve a").err.count("gcloud's configuration default cannot be read") == 1
    assert "cannot be read" in tpuctl.fails(2, "resolve a", env={"TPUCTL_PROJECT": None})


@pytest.mark.parametrize(
    "variable",
    ["TPUCTL_PROJECT", "TPUCTL_ZONE", "TPUCTL_API_ENDPOINT", "GOOGLE_CLOUD_QUOTA_PROJECT", "TPU_NAME", "TPU_CONFIG"],
)
def test_an_error_about_a_variable_names_it(tpuctl, cloud, variable):
    name = "" if variable.startswith("TPU_") else "a"
    error = tpuctl.fails(2, f"resolve {name}", env={variable: "{not: [it"})
    assert variable in error and "file" not in error
