"""The host and the guests that an audit is about."""

import logging
from collections.abc import Sequence

from vmtune.domain.reader import parse_domain
from vmtune.domain.view import Domain
from vmtune.domain.writer import render_domain
from vmtune.errors import EnvironmentFailure
from vmtune.host.filetree import FileTree
from vmtune.host.model import Host
from vmtune.host.sources import read_host_and_tree
from vmtune.plan.profile import Profile
from vmtune.virt.connection import is_remote, is_uri
from vmtune.virt.definitions import resident_domains
from vmtune.virt.site import Site
from vmtune.virt.sources import load_domains, load_host

log = logging.getLogger(__name__)


def audited_host(site: Site) -> tuple[Host, FileTree | None]:
    """A remote host shows only what libvirt tells of it."""
    by_uri = is_uri(site.host) if site.host else True
    if by_uri and (is_remote(site.uri) or not site.uri.startswith("qemu")):
        return load_host(site.uri, site.arch), None
    return read_host_and_tree(None if by_uri else site.host, site.arch)


def audited_guests(site: Site, host: Host, specs: Sequence[str], profile: Profile | None) -> list[Domain]:
    """The named guests and the profile's. With neither, those that run or autostart on the connection."""
    domains = load_domains(specs, site.uri, live=True)
    for domain in domains:
        domain.require_readable()
    if profile:
        layout = site.survey(host=host, beside=domains).plan(profile)
        domains += [parse_domain(render_domain(plan), plan.name) for plan in layout.guests]
    if domains:
        return domains
    if site.host is None or site.connect or is_uri(site.host):
        try:
            domains = resident_domains(site.uri)
        except EnvironmentFailure as failure:
            if site.connect or site.host:
                raise
            log.info("%s.", failure.message.removesuffix("."))
    if not domains:
        log.warning("most advice follows the guests, and there are none: name some, or give --profile")
    return domains
