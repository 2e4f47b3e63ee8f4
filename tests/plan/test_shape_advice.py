"""Awkward requests: the plan says what it costs, and every alternative that it names does better."""

import re

import pytest

from tests.plan.helpers import plan, plan_one, shape, warnings_of


def cores_used(layout):
    return sum(len(guest.held_cpus) for guest in layout.guests) // 2


@pytest.mark.parametrize(("profile", "request_"), [("many-vms", {"count": 3}), ("xen", {})])
def test_alternatives_to_idle_cores_gain_what_they_promise(profile, request_):
    layout = plan("epyc-2s", profile, **request_)
    options = re.findall(r"--(?:set )?(\w+)[ =](\S+) would use (\d+) more", warnings_of(layout))
    assert len(options) == 2
    for key, value, gain in options:
        assert cores_used(plan("epyc-2s", profile, **request_ | {key: value})) == cores_used(layout) + int(gain)


def test_a_scattered_guest_names_compact_sizes():
    assert "1 core from each of 7 L3s; 12 or 16 vCPUs would" in warnings_of(plan("epyc-2s", vcpus=14))
    assert "closer together" not in warnings_of(plan("epyc-2s", vcpus=12))


def test_nodes_give_unequal_dies_where_that_makes_fewer_sockets():
    assert shape(plan_one("epyc-2s", vcpus=100)) == (5, 5, 2, 2)


def test_reasons_of_alike_guests_are_said_once_and_no_kind_is_left_out(vmtune, tmp_path):
    (tmp_path / "mix.toml").write_text(
        '[[guests]]\nname = "feed"\nextends = "low-latency"\ncount = 5\n[[guests]]\nname = "db"\nvcpus = 16\n'
    )
    said = vmtune("gen", "--host", "example:epyc-2s", "--profile", "mix.toml", "-o", "out/").stderr
    assert said.count("halt polling:") == 1
    assert "feed-1 to feed-5:" in said and "db:\n  topology: 16 vCPUs" in said


def test_libvirts_test_host_can_be_planned(vmtune):
    assert vmtune("gen", "--host", "test:///default", "--no-avoid", "--format", "json").json["guests"][0]["vcpus"] == 14
