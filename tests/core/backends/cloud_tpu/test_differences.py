import pytest

from tests.support.world import World

ALL = {
    "accelerator_type": "v5p-256",
    "topology": "4x4x8",
    "runtime_version": "one",
    "reservation": "first",
    "network": "net",
    "subnetwork": "sub",
    "internal_ips": True,
    "tags": ["a"],
    "service_account": "a@example.com",
    "scopes": ["cloud-platform"],
    "secure_boot": True,
    "description": "mine",
    "labels": {"team": "text"},
    "metadata": {"key": "the secret"},
    "data_disks": ["data,mode=read-only"],
}


def second_after_first(first, second):
    worlds = [World(goal={"until": "ready", "delete_after": None}, **spec) for spec in (first, second)]
    assert worlds[0].run() is None
    worlds[1].service = worlds[0].service
    error = worlds[1].run()
    assert len(worlds[0].service.writes) == 1
    return error and str(error).partition(", but ")[2]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (ALL, ALL),
        (ALL, {"accelerator_type": "v5p-256", "reserved": True}),
        ({"network": "projects/demo/global/networks/net"}, {"network": "net", "no_queue": True}),
        ({"flex_start": 60}, {"flex_start": 90}),
    ],
)
def test_only_what_is_given_is_compared(first, second):
    assert second_after_first(first, second) is None


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"slices": 2}, "it has 1 slice, not 2"),
        ({"accelerator_type": "v4-256"}, "its type is v5p-256, not v4-256 (4x4x8)"),
        ({"topology": "4x4x8_twisted"}, "its topology is 4x4x8, not 4x4x8_twisted"),
        ({"reservation": None, "spot": True}, "it is reserved, not spot"),
        ({"reservation": "second"}, "its reservation is 'first', not 'second'"),
        ({"runtime_version": "two"}, "its runtime version is 'one', not 'two'"),
        ({"subnetwork": "other"}, "its subnetwork is 'sub', not 'other'"),
        ({"description": "yours/mine"}, "its description is 'mine', not 'yours/mine'"),
        ({"labels": {"team": "vision"}}, "it lacks the label team=vision"),
        ({"data_disks": ["data"]}, "it lacks the disk data as read-write"),
        ({"metadata": {"key": "another secret"}}, "its metadata or start-up script is another"),
    ],
)
def test_each_difference_is_named(change, words):
    assert second_after_first(ALL, ALL | change) == words


def test_a_plain_one_lacks_all_the_rest():
    assert second_after_first({"accelerator_type": "v5p-256", "reservation": "first"}, ALL).count("; ") == 11


def test_flex_start_is_known_by_our_label_where_the_api_does_not_say():
    assert second_after_first({"flex_start": 60}, {}) == "it is flex-start, not on-demand"
