"""A made-up host in the forms that other programs give it. hwloc and lscpu write their own."""

import io
import subprocess
import tarfile

from tests.support.hosts import id_list


def placement(host):
    """What every form holds. Sockets are compared as groups, since lscpu renumbers them."""
    return [(cpu.id, cpu.core, cpu.l3, cpu.node) for cpu in host.cpus], sorted(host.socket_cpus.values())


def run(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True, timeout=120).stdout


def lscpu_e(host):
    rows = [
        f"{cpu.id:3} {cpu.node:4} {cpu.socket:6} {cpu.core:4} {cpu.core}:{cpu.core}:{cpu.l2}:{cpu.l3} yes 3000.0000"
        for cpu in host.cpus
    ]
    return "\n".join(["CPU NODE SOCKET CORE L1d:L1i:L2:L3 ONLINE MAXMHZ", *rows, ""])


def lscpu_p(host):
    rows = [f"{c.id},{c.core},{c.socket},{c.node},,{c.core},{c.core},{c.l2},{c.l3}" for c in host.cpus]
    return "\n".join(["# The parsable format.", "# CPU,Core,Socket,Node,,L1d,L1i,L2,L3", *rows, ""])


def capabilities(host):
    lines = ["<capabilities><host>", f"<cpu><arch>{host.arch}</arch><vendor>{host.vendor}</vendor></cpu>"]
    lines.append(f"<topology><cells num='{len(host.nodes)}'>")
    for node in host.nodes:
        cpus = [host.cpu_by_id[cpu] for cpu in host.node_cpus[node.id]]
        lines += [
            f"<cell id='{node.id}'>",
            f"<memory unit='KiB'>{node.memory_kib}</memory>" if node.memory_kib else "",
            "<pages unit='KiB' size='4'>1</pages>",
            *(f"<pages unit='KiB' size='{pool.size_kib}'>{pool.total}</pages>" for pool in node.hugepages),
            "<distances>",
            *(f"<sibling id='{other}' value='{value}'/>" for other, value in node.distances.items()),
            f"</distances><cpus num='{len(cpus)}'>",
            *(f"<cpu id='{c.id}' socket_id='{c.socket}' siblings='{id_list(host.core_of[c.id].cpus)}'/>" for c in cpus),
            "</cpus></cell>",
        ]
    banks = (f"<bank level='3' size='{l3.size_kib}' unit='KiB' cpus='{id_list(l3.cpus)}'/>" for l3 in host.l3s.values())
    return "\n".join([*lines, "</cells></topology><cache>", *banks, "</cache></host></capabilities>", ""])


def archive(folder, top=".", compression="gz"):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=f"w:{compression}") as tar:
        tar.add(folder, top)
    return data.getvalue()
