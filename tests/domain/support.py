import shlex
import subprocess
from pathlib import Path

import libvirt
import pytest

from vmtune.virt.connection import libvirt_module

GOLDEN = Path(__file__).parent / "golden"
TEST_DRIVER = "test:///default"


def domain_xml(body="", devices="", *, name="db", vcpus=4, memory="<memory unit='GiB'>4</memory>", kind="kvm"):
    return f"""\
<domain type='{kind}'>
  <name>{name}</name>
  {memory}
  <vcpu>{vcpus}</vcpu>
  <os><type arch='x86_64' machine='q35'>hvm</type></os>
  {body}
  <devices>
    {devices}
  </devices>
</domain>
"""


def save(text, name="db.xml"):
    Path(name).write_text(text, encoding="utf-8")
    return name


def cases(folder):
    """Each NAME.args in a golden folder holds the flags of one case."""
    return [
        pytest.param(path.stem, shlex.split(path.read_text(), comments=True), id=path.stem)
        for path in sorted((GOLDEN / folder).glob("*.args"))
    ]


def assert_libvirt_accepts(xml):
    schema = subprocess.run(["virt-xml-validate", "-", "domain"], input=xml, capture_output=True, text=True)
    assert schema.returncode == 0, schema.stderr
    as_libvirt_stores_it(xml)


def as_libvirt_stores_it(xml):
    libvirt_module()
    connection = libvirt.open(TEST_DRIVER)
    try:
        domain = connection.defineXML(xml)
        stored = domain.XMLDesc()
        domain.undefine()
        return stored
    finally:
        connection.close()
