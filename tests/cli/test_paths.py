"""What a command takes from the paths that it is given."""

import json
from pathlib import Path

import pytest

HOST = ("--host", "example:xeon-2s")
SMALL = ("--vcpus", 4, "--memory", "4G", "--hugepages", "transparent")


@pytest.fixture
def files(vmtune):
    vmtune("gen", *HOST, *SMALL, "--name", "db", "-o", "db.xml")
    vmtune("host", *HOST, "--format", "json", "-o", "server")
    vmtune("profiles", "one-large-vm", "-o", "mine.toml")


@pytest.mark.parametrize(
    ("command", "name", "key"),
    [
        (["host", *HOST], "host.json", "cpus"),
        (["profiles", "desktop"], "desktop.JSON", "format"),
        (["gen", *HOST], "plan.json", "guests"),
        (["retune", "db.xml", *HOST], "plan.json", "guests"),
        (["lint", "db.xml", *HOST], "lint.json", "findings"),
        (["lint", "db.xml", *HOST], "lint.sarif", "runs"),
        (["audit", "db.xml", *HOST], "audit.json", "findings"),
    ],
)
def test_the_name_of_the_output_chooses_its_format(vmtune, files, command, name, key):
    vmtune(*command, "-o", name)
    assert key in json.loads(Path(name).read_text())


def test_a_format_that_is_given_wins_and_a_folder_implies_none(vmtune):
    vmtune("host", "-o", "host.json", *HOST, "--format", "text")
    assert Path("host.json").read_text().startswith("example:xeon-2s")
    vmtune("gen", *HOST, "-o", "out.json/")
    assert Path("out.json/one-large-vm.xml").exists()


@pytest.mark.parametrize(
    ("command", "victim"),
    [
        (["host", "--host", "server"], "server"),
        (["gen", "--host", "server"], "server"),
        (["gen", *HOST, "--profile", "mine.toml"], "mine.toml"),
        (["retune", "db.xml", *HOST, "--diff"], "db.xml"),
        (["retune", "db.xml", *HOST, "--format", "proxmox"], "db.xml"),
        (["lint", "db.xml", *HOST], "db.xml"),
        (["lint", "./", *HOST], "db.xml"),
        (["audit", "db.xml", *HOST, "--emit", "hook"], "db.xml"),
        (["verify", "db.xml"], "db.xml"),
    ],
)
def test_output_does_not_replace_an_input_of_another_kind(vmtune, files, command, victim):
    before = Path(victim).read_bytes()
    assert "-o would overwrite" in vmtune(*command, "-o", f"./{victim}", status=2).stderr
    assert Path(victim).read_bytes() == before


def test_output_may_replace_an_input_of_its_own_kind(vmtune, files):
    vmtune("retune", "db.xml", *HOST, "--vcpus", 8, "-o", "db.xml")
    assert ">8</vcpu>" in Path("db.xml").read_text()
    vmtune("host", "--host", "server", "--format", "json", "-o", "server")
    for _ in range(2):
        vmtune("gen", *HOST, "--profile", "desktop", "-o", "desktop")


@pytest.mark.parametrize("command", [["lint"], ["audit"], ["gen", *SMALL, "--avoid"]], ids=lambda words: words[0])
def test_the_folder_that_gen_wrote_stands_for_its_guests(vmtune, command):
    vmtune("gen", *HOST, "--vcpus", 8, "--memory", "8G", "--count", 2, "-o", "guests/")
    by_folder = vmtune(*command, "guests/", *HOST, status=None)
    assert by_folder.stdout
    assert by_folder == vmtune(*command, *sorted(Path("guests").iterdir()), *HOST, status=None)


def test_an_empty_folder_does_not_pass_and_a_bare_word_stays_a_name(vmtune):
    Path("test").mkdir()
    assert "holds no .xml files" in vmtune("lint", "test/", *HOST, status=2).stderr
    assert "test:" in vmtune("lint", "test", "--connect", "test:///default", status=None).stdout


def test_a_folder_without_its_slash_is_told_from_a_name(vmtune):
    vmtune("gen", *HOST, *SMALL, "-o", "my guests/")
    said = vmtune("lint", "my guests", "--connect", "test:///default", status=2).stderr
    assert "my guests is taken as a domain's name. For the files in that folder, write 'my guests/'" in said


def test_a_dot_is_this_folder(vmtune):
    vmtune("gen", *HOST, *SMALL, "-o", "db.xml")
    assert vmtune("lint", ".", *HOST) == vmtune("lint", "db.xml", *HOST)


@pytest.mark.parametrize(
    ("name", "count", "left"),
    [("web", 2, "web-3.xml"), ("web", 1, "web-1.xml, web-2.xml, web-3.xml"), ("web", 3, None), ("db", 2, None)],
)
def test_what_a_plan_of_more_guests_left_in_the_folder_is_named_and_kept(vmtune, name, count, left):
    vmtune("gen", *HOST, *SMALL, "--name", "web", "--count", 3, "-o", "guests/")
    said = vmtune("gen", *HOST, *SMALL, "--name", name, "--count", count, "-o", "guests/").stderr
    assert f"warning: guests/ also holds {left}, which" in said if left else "also holds" not in said
    assert Path("guests/web-3.xml").exists()
