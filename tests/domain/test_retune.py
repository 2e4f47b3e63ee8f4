import os
import shutil
import subprocess
from pathlib import Path

import pytest
from lxml import etree

from tests.domain.support import GOLDEN, TEST_DRIVER, assert_libvirt_accepts, cases, domain_xml, save
from tests.support.commands import corpus_files
from tests.support.hosts import make_host, write_snapshot
from vmtune.domain.reader import parse_domain, read_domain

XEON = ("--host", "example:xeon-2s")
GAMING = GOLDEN / "retune" / "gaming.in.xml"
DESKTOP = ("--host", "example:desktop", "--profile", "desktop")
GPU = "<hostdev mode='subsystem' type='pci'><source><address bus='0xd8' slot='0' function='0'/></source></hostdev>"


@pytest.mark.parametrize(("name", "flags"), cases("retune"))
def test_golden(vmtune, golden, name, flags):
    xml = vmtune("retune", GOLDEN / "retune" / f"{name}.in.xml", *flags).stdout
    golden(f"retune/{name}.xml", xml)
    assert_libvirt_accepts(xml)
    again = vmtune("retune", "-", *flags, stdin=xml)
    assert again.stdout == xml
    assert "is already tuned this way" in again.stderr


@pytest.mark.parametrize("profile", ["one-large-vm", "low-latency", "desktop", "sev"])
def test_what_gen_wrote_is_already_tuned(vmtune, profile):
    flags = ("--host", "example:epyc-2s", "--profile", profile)
    vmtune("gen", *flags, "--disk", "/images/a.raw", "--network", "default", "-o", "new.xml")
    assert vmtune("retune", "new.xml", *flags, "--diff").stdout == ""


def untuned_part(xml):
    root = etree.fromstring(xml.encode())
    tuning = (
        "memory|currentMemory|memtune|memoryBacking|vcpu|cputune|numatune|cpu|clock/timer|features/kvm|features/pmu"
        "|features/hyperv|devices/memballoon|devices/memory/source/nodemask"
    )
    for element in root.xpath(tuning):
        element.getparent().remove(element)
    return [(node.tag, node.items(), (node.text or "").strip()) for node in root.iter()]


@pytest.mark.parametrize("profile", ["one-large-vm", "low-latency", "desktop", "oversubscribed"])
@pytest.mark.parametrize("path", corpus_files("domains/*.xml"), ids=lambda path: path.stem)
def test_real_domains_keep_all_but_their_tuning(vmtune, path, profile):
    flags = ("--host", "example:epyc-2s", "--profile", profile)
    before = read_domain(path)
    if profile == "oversubscribed" and (before.launch_security or before.host_devices):
        assert "a balloon cannot give" in vmtune("retune", path, *flags, status=2).stderr
        return
    xml = vmtune("retune", path, *flags).stdout
    after = parse_domain(xml)
    assert untuned_part(xml) == untuned_part(before.xml)
    assert (after.vcpus, after.online_vcpus, after.memory_kib) == (before.vcpus, before.online_vcpus, before.memory_kib)
    assert after.cpu.features.items() >= before.cpu.features.items()
    assert after.enlightenments == before.enlightenments or not before.enlightenments
    assert vmtune("retune", "-", *flags, stdin=xml).stdout == xml


def test_the_guest_moves_beside_its_device(vmtune):
    assert parse_domain(vmtune("retune", save(domain_xml(devices=GPU)), *XEON).stdout).memory_nodes == {1}
    assert parse_domain(vmtune("retune", save(domain_xml()), *XEON, "--near", "nvme0n1").stdout).memory_nodes == {1}


def test_avoid_may_name_the_domain_itself_and_stand_before_it(vmtune):
    vmtune("retune", save(domain_xml(name="web"), "web.xml"), *XEON, "--nodes", "0", "--in-place")
    save(domain_xml())
    xml = vmtune("retune", "db.xml", *XEON, "--nodes", "0", "--avoid", "db.xml", "web.xml").stdout
    assert parse_domain(xml).vcpu_cpus.isdisjoint(read_domain("web.xml").vcpu_cpus)
    assert vmtune("retune", *XEON, "--nodes", "0", "--avoid", "web.xml", "db.xml").stdout == xml


def test_size_changes_only_when_told(vmtune):
    Path("big.toml").write_text('vcpus = 16\nmemory = "32G"\n')
    kept = vmtune("retune", save(domain_xml()), *XEON, "--profile", "big.toml")
    assert (parse_domain(kept.stdout).vcpus, parse_domain(kept.stdout).memory_kib) == (4, 4 * 2**20)
    told = vmtune("retune", "db.xml", *XEON, "--vcpus", "8", "--memory", "6G")
    assert (parse_domain(told.stdout).vcpus, parse_domain(told.stdout).memory_kib) == (8, 6 * 2**20)
    assert "vCPU count: 4 -> 8" in told.stderr
    assert "memory: 4 GiB -> 6 GiB" in told.stderr


@pytest.mark.parametrize(
    ("xml", "flags", "warning"),
    [
        (domain_xml(), [], "CPU topology: 4 sockets x 1 core x 1 thread -> 1 socket x 2 cores x 2 threads"),
        (domain_xml(), [], "CPU model: the default -> host-passthrough"),
        (domain_xml(), [], "Needs a shutdown and a start"),
        (domain_xml(), ["--os", "windows"], "Windows may ask to be activated again"),
        (domain_xml(kind="qemu"), [], "type='qemu' is emulation"),
        (domain_xml("<memtune><hard_limit unit='G'>4</hard_limit></memtune>"), [], "hard_limit of 4 GiB is removed"),
        (domain_xml(devices=GPU), ["--memory", "200G"], "--move-devices mends that"),
        (domain_xml(devices=GPU.replace("0xd8", "0x77")), [], "gives no node for 0000:77:00.0"),
        (
            domain_xml(
                "<commandline xmlns='http://libvirt.org/schemas/domain/qemu/1.0'><arg value='-cpu'/></commandline>"
            ),
            [],
            "-cpu in qemu:commandline overrides the tuning",
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) and "<" not in value else "",
)
def test_warnings(vmtune, xml, flags, warning):
    assert warning in vmtune("retune", save(xml), *XEON, *flags).stderr


@pytest.mark.parametrize(
    ("xml", "flags", "message"),
    [
        (domain_xml(vcpus="four"), [], "db.xml:4: <vcpu> is 'four': expected a whole number"),
        (domain_xml()[:-30], [], "db.xml is "),
        (domain_xml(kind="lxc"), [], "db is of type lxc"),
        (domain_xml(), ["--profile", "xen"], "db is of type kvm, and the profile is for xen"),
        (domain_xml().replace("x86_64", "aarch64"), [], "db is aarch64, and the host is x86_64"),
        (domain_xml(), ["--set", "count=2"], "retune tunes one domain"),
        (domain_xml(), ["--diff", "--format", "json"], "--diff shows XML"),
        (domain_xml("<maxMemory slots='1' unit='G'>8</maxMemory>"), ["--memory", "9G"], "above the <maxMemory> of db"),
        (domain_xml("<cpu><numa><cell memory='4194304'/></numa></cpu>"), [], "db has memory tiers"),
        (domain_xml("<cputune><cachetune vcpus='3'/></cputune>"), ["--vcpus", "2"], "names vCPU 3"),
        (
            domain_xml("<iothreads>1</iothreads>", "<disk><driver iothread='1'/></disk>"),
            ["--set", "iothreads=0"],
            "names I/O thread 1",
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) and "<domain" not in value else "",
)
def test_refusals_leave_the_file_alone(vmtune, xml, flags, message):
    assert message in vmtune("retune", save(xml), *XEON, *flags, "--in-place", status=2).stderr
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"db.xml": xml}


def test_over_255_vcpus_get_an_iommu_but_never_another_machine(vmtune):
    write_snapshot(make_host(cores_per_l3=131), "wide.json")
    domain = parse_domain(vmtune("retune", save(domain_xml(devices=GPU, vcpus=260)), "--host", "wide.json").stdout)
    assert domain.iommu.driver == {"intremap": "on", "caching_mode": "on", "eim": "on"}
    assert domain.features["ioapic"] == "qemu"
    save(domain_xml(vcpus=260).replace("q35", "pc"))
    assert "takes a q35 machine, and db is pc" in vmtune("retune", "db.xml", "--host", "wide.json", status=2).stderr


@pytest.mark.parametrize("ending", ["\n", ""])
def test_the_diff_applies(vmtune, ending):
    save(domain_xml().rstrip() + ending)
    wanted = vmtune("retune", "db.xml", *XEON).stdout
    subprocess.run(
        ["git", "apply", "-p0"], input=vmtune("retune", "db.xml", *XEON, "--diff").stdout.encode(), check=True
    )
    assert Path("db.xml").read_text() == wanted


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("UTF-8", "UTF-16").replace("\n", "\r\n").encode("utf-16"),
        lambda text: f"\n[root@kvm ~]# virsh dumpxml gaming\n{text}[root@kvm ~]# ".encode(),
    ],
    ids=["notepad", "powershell", "pasted"],
)
def test_a_file_as_people_save_it_gives_the_same_result(vmtune, saved):
    Path("saved.xml").write_bytes(saved(GAMING.read_text()))
    assert vmtune("retune", "saved.xml", *DESKTOP).stdout == vmtune("retune", GAMING, *DESKTOP).stdout


def test_a_domain_on_one_line_stays_on_one_line(vmtune):
    flat = etree.tostring(etree.fromstring(domain_xml(), etree.XMLParser(remove_blank_text=True)), encoding="unicode")
    xml = vmtune("retune", "-", *XEON, stdin=flat.replace("\n", "")).stdout
    assert "\n" not in xml
    assert len(parse_domain(xml).pins) == 4


def test_in_place_keeps_the_encoding_the_mode_and_every_backup(vmtune):
    path, original = Path("db.xml"), domain_xml().replace("\n", "\r\n").encode("utf-16")
    path.write_bytes(original)
    path.chmod(0o640)
    wanted = vmtune("retune", path, *XEON).stdout
    assert vmtune("retune", path, *XEON, "--in-place").stdout == ""
    first = path.read_bytes()
    assert first == wanted.replace("\n", "\r\n").encode("utf-16")
    vmtune("retune", path, *XEON, "--in-place")
    vmtune("retune", path, *XEON, "--in-place", "--vcpus", "8")
    assert {p.name: p.read_bytes() for p in Path().glob("*.bak*")} == {"db.xml.bak": original, "db.xml.bak.2": first}
    assert {p.stat().st_mode & 0o777 for p in Path().iterdir()} == {0o640}


def test_in_place_needs_a_file(vmtune):
    assert "--in-place needs DOMAIN to be a file" in vmtune("retune", "-", "--in-place", status=2).stderr


def test_define_keeps_a_private_backup_and_the_passwords(vmtune, driver):
    guest = driver.defineXML(domain_xml(devices="<graphics type='vnc' passwd='hunter2'/>"))
    secure = 1
    before = guest.XMLDesc(secure)
    command = ("retune", "db", *XEON, "--connect", TEST_DRIVER)
    vmtune(*command)
    assert guest.XMLDesc(secure) == before
    vmtune(*command, "--define")
    assert "hunter2" in guest.XMLDesc(secure)
    assert len(parse_domain(guest.XMLDesc()).pins) == 4
    assert "is already tuned this way" in vmtune(*command, "--define").stderr
    (backup,) = Path(os.environ["XDG_STATE_HOME"], "vmtune/backups").iterdir()
    assert (backup.read_text(), backup.stat().st_mode & 0o777) == (before, 0o600)


def test_define_refuses_to_replace_a_namesake(vmtune, driver):
    before = driver.defineXML(domain_xml(name="gaming")).XMLDesc()
    shutil.copy(GAMING, "gaming.xml")
    outcome = vmtune("retune", "gaming.xml", *DESKTOP, "--connect", TEST_DRIVER, "--define", status=3)
    assert "Its definition is unchanged" in outcome.stderr
    assert driver.lookupByName("gaming").XMLDesc() == before


def test_live_refuses_what_it_cannot_do_before_defining(vmtune, driver):
    guest = driver.defineXML(domain_xml())
    command = ("retune", "db", *XEON, "--connect", TEST_DRIVER, "--define", "--live")
    assert "db is not running" in vmtune(*command, status=2).stderr
    guest.create()
    assert "the vCPU count would go from 4 to 8" in vmtune(*command, "--vcpus", "8", status=2).stderr
    inactive = 2
    assert "vcpupin" not in guest.XMLDesc(inactive)
