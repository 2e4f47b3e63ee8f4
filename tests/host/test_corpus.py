"""Every form of every real machine agrees with its truth.json on the facts that the form holds."""

import json
from collections import defaultdict

import pytest

from vmtune.errors import InputError
from vmtune.host.snapshot import parse_snapshot, snapshot_json
from vmtune.host.sources import read_host

NAME_THEIR_ARCH = ("sysfs.tar.gz", "capabilities.xml")


def groups(cpus, key):
    found = defaultdict(list)
    for cpu in cpus:
        found[cpu[key]].append(cpu["id"])
    return sorted(found.values())


def facts(host, form):
    """What a form can say. lscpu renumbers sockets, and has no sizes, cpusets or CPU-less nodes."""
    cpus = host["cpus"]
    common = {key: groups(cpus, key) for key in ("socket", "core", "l3")}
    common |= {"node": {cpu["id"]: cpu["node"] for cpu in cpus}, "has l3": [cpu["l3"] is not None for cpu in cpus]}
    if form != "lscpu-p.txt":
        common["kind"] = [cpu["kind"] for cpu in cpus]
    if form.startswith("lscpu"):
        return common
    return common | {
        "arch": host["arch"],
        "socket ids": [cpu["socket"] for cpu in cpus],
        "allowed": host["allowed"],
        "memory": {node["id"]: node["memory_kib"] for node in host["nodes"]},
    }


def disagreements(path):
    truth = json.loads(path.with_name("truth.json").read_text())
    host = read_host(str(path), None if path.name in NAME_THEIR_ARCH else truth["arch"])
    assert parse_snapshot(snapshot_json(host), "snapshot") == host
    read = json.loads(snapshot_json(host))
    ours, theirs = facts(read, path.name), facts(truth, path.name)
    wrong = [key for key in theirs if ours[key] != theirs[key]]
    wrong += [key for key in ("vendor", "model") if read[key] and truth[key] and read[key] != truth[key]]
    if not path.name.startswith("lscpu"):
        for node, expected in zip(read["nodes"], truth["nodes"], strict=True):
            # hwloc writes no matrix for a single node.
            if expected["distances"] and len(truth["nodes"]) > 1 and node["distances"] != expected["distances"]:
                wrong.append(f"distances of node {node['id']}")
    return wrong


@pytest.mark.parametrize("form", ["sysfs.tar.gz", "hwloc.xml", "capabilities.xml", "lscpu-e.txt", "lscpu-p.txt"])
def test_each_form_agrees_with_the_truth(corpus, form):
    found = {path.parent.name: disagreements(path) for path in sorted(corpus.glob(f"hosts/*/{form}"))}
    assert found
    assert {machine: wrong for machine, wrong in found.items() if wrong} == {}


@pytest.mark.parametrize("form", ["lscpu.txt", "lscpu-json.txt"])
def test_summaries_are_refused(corpus, form):
    paths = list(corpus.glob(f"hosts/*/{form}"))
    assert paths
    for path in paths:
        with pytest.raises(InputError, match=r"(?s)summary.*lscpu -e"):
            read_host(str(path))
