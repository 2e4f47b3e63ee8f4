"""libvirt 8.10 to 9.1 starts a guest on huge pages only if its emulator may run on their node."""

import pytest

from tests.plan.helpers import plan, plan_one, warnings_of
from tests.support.hosts import make_host
from vmtune.plan.target import Target

HOST = make_host(sockets=2, l3s_per_node=1, cores_per_l3=4, threads=1)


@pytest.mark.parametrize(
    ("version", "pages", "nodes"), [((9, 0, 0), "2M", {0, 1}), ((9, 2, 0), "2M", {0}), ((9, 0, 0), "transparent", {0})]
)
def test_the_emulator_reaches_remote_memory(version, pages, nodes):
    guest = plan_one(HOST, target=Target(version), vcpus=2, memory="1G", binding="remote", hugepages=pages)
    assert guest.memory.nodes == (1,)
    assert {HOST.cpu_by_id[cpu].node for cpu in guest.pinning.emulator} == nodes


def test_a_wholly_isolated_node_is_warned_of():
    host = make_host(sockets=2, l3s_per_node=1, cores_per_l3=4, threads=1, isolated=(4, 5, 6, 7))
    layout = plan(host, "low-latency", Target((9, 0, 0)), vcpus=2, memory="1G")
    assert "the emulator has no CPU on node 1" in warnings_of(layout)
