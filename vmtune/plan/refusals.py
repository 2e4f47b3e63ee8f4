"""Why a request does not fit, and the nearest ones that do. Each is tried before it is offered."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from vmtune.common.text import plural
from vmtune.common.units import GIB, MIB, format_size, size_argument
from vmtune.errors import DoesNotFit
from vmtune.plan import values
from vmtune.plan.arithmetic import largest_passing
from vmtune.plan.ledger import UNKNOWN, demand_of
from vmtune.plan.profile import Guest
from vmtune.plan.seating import try_seating
from vmtune.plan.sharing import pools_of, shared_stock
from vmtune.plan.site import Site

Change = dict[str, Any]


def refusal(site: Site, guest: Guest, one_of_several: bool, smaller_reserve: int | None) -> DoesNotFit:
    options = [_as_flags(change, guest.name if one_of_several else None) for change in _nearest(site, guest)]
    if smaller_reserve is not None:
        options.append(f"--reserve {smaller_reserve}")
    hint = f"The nearest that fits: {', or '.join(options)}."
    if not options:
        hint = "Nothing smaller fits either. Free some cores or memory, or widen --cpus and --nodes."
    name = f"{guest.name}: " if one_of_several else ""
    return DoesNotFit(f"{name}cannot fit {_request(guest)}: {_cause(site, guest)}{_supply(site, guest)}", hint)


def _as_flags(change: Change, name: str | None) -> str:
    return " ".join(f"--set guests.{name}.{key}={to}" if name else f"--{key} {to}" for key, to in change.items())


def _request(guest: Guest) -> str:
    many = plural(guest.count or 1, "guest")
    if guest.per != "none":
        many = f"{many if guest.count else 'guests'}, one per {guest.per.replace('l3', 'L3')},"
    size = values.memory_kib(guest)
    sizes = [*([plural(guest.vcpus, "vCPU")] if guest.vcpus else []), *([format_size(size)] if size else [])]
    return f"{many} of {' and '.join(sizes)}" if sizes else many.rstrip(",")


def _cause(site: Site, guest: Guest) -> str:
    demand, limit = demand_of(site.host, guest), site.vcpu_limit(guest)
    if (guest.vcpus or 0) > limit:
        machine = f" on {site.target.machine}" if site.target.machine and guest.hypervisor == "kvm" else ""
        return f"the hypervisor allows {limit} vCPUs{machine}, and "
    if (demand.size_kib or 0) % demand.steps[-1]:
        return f"its memory must be a multiple of {format_size(demand.steps[-1])}, and "
    if guest.dedicated and guest.vcpus and not _fits(site, guest, memory=None):
        stock = site.stock(guest)
        if guest.per == "none" and (guest.count or 1) * guest.vcpus <= sum(stock.room.values()) * stock.threads:
            return "no regular shape, with equal cores from each L3, gives that; "
    return ""


def _supply(site: Site, guest: Guest) -> str:
    if guest.dedicated:
        stock = site.stock(guest)
        nodes = [node for node, room in stock.room.items() if room]
        cpus = f"{plural(sum(stock.room.values()), 'core')} x {plural(stock.threads, 'thread')}"
    else:
        pools = pools_of(site, shared_stock(site, guest))
        nodes = list(pools)
        cpus = f"{plural(sum(map(len, pools.values())), 'CPU')} (at {guest.vcpu_ratio:g} vCPUs each)"
    homes = demand_of(site.host, guest).homes
    free = [int(site.ledger.free[home]) for home in {homes[node] for node in nodes}]
    total = int(min(sum(free), site.ledger.total))
    memory = f" and {format_size(total)}" if free and total < UNKNOWN // 2 else ""
    if len(free) > 1 and max(free) < UNKNOWN // 2:
        memory += f" (at most {format_size(max(free))} on one node)"
    others = " and other guests" if site.occupied.cpus or site.occupied.memory_kib else ""
    reserve = f"its reserve of {plural(site.reserve, 'core')} per node"
    return f"the host has {cpus}{memory} to give, after {reserve}{others}"


def _fits(site: Site, guest: Guest, **change: Any) -> bool:
    return try_seating(site, replace(guest, **change)) is not None


def _nearest(site: Site, guest: Guest) -> list[Change]:
    """Changes to one key if any will do, and otherwise to several."""
    single = [*_memories(site, guest), *_vcpu_counts(site, guest), *_counts(site, guest)]
    if single:
        return single
    loose = replace(guest, memory=None)
    for change in (*_vcpu_counts(site, loose), *_counts(site, loose), *_fewer_and_smaller(site, loose)):
        changed = replace(guest, **change)
        for memory in [{}] if _fits(site, changed) else _memories(site, changed):
            return [change | memory]
    return []


def _fewer_and_smaller(site: Site, guest: Guest) -> Iterator[Change]:
    for count in _counts(site, replace(guest, vcpus=1)) if guest.vcpus else ():
        yield from (count | vcpus for vcpus in _vcpu_counts(site, replace(guest, **count)))
    if guest.vcpus and guest.count:
        yield from ({"count": 1} | vcpus for vcpus in _vcpu_counts(site, replace(guest, count=1)))


def _memories(site: Site, guest: Guest) -> Iterator[Change]:
    demand = demand_of(site.host, guest)
    if demand.size_kib is None:
        return
    for step in dict.fromkeys(max(demand.steps[-1], size) for size in (GIB, 64 * MIB)):
        cells = range(1, len(demand.homes) + 1)  # each needs a whole page, so too little fails as well
        least = next((n for n in cells if _fits(site, guest, memory=size_argument(n * step))), None)
        if least is not None:
            yield {"memory": size_argument(_most_steps(site, guest, step, least) * step)}
            return


def _most_steps(site: Site, guest: Guest, step: int, least: int) -> int:
    wanted = (values.memory_kib(guest) or 0) // step
    return least + largest_passing(
        wanted - least, lambda more: _fits(site, guest, memory=size_argument((least + more) * step))
    )


def _vcpu_counts(site: Site, guest: Guest) -> Iterator[Change]:
    """The next that fit below and above, in whole cores if possible."""
    if guest.vcpus is None:
        return
    threads = site.stock(replace(guest, vcpus=None)).threads if guest.dedicated else 1
    spread_over = max(1, int((guest.count or 1) / guest.vcpu_ratio))
    most = min(site.vcpu_limit(guest), len(site.cpus) // spread_over)

    def first_fit(counts: Iterable[int]) -> list[Change]:
        return next(([{"vcpus": vcpus}] for vcpus in counts if _fits(site, guest, vcpus=vcpus)), [])

    below = min(guest.vcpus - 1, most)
    yield from first_fit(range(below - below % threads, 0, -threads)) or first_fit(range(min(below, threads), 0, -1))
    yield from first_fit(range(guest.vcpus - guest.vcpus % threads + threads, most + 1, threads))


def _counts(site: Site, guest: Guest) -> Iterator[Change]:
    most = guest.count - 1 if guest.count else len(site.free) if guest.per != "none" else 0
    if count := largest_passing(most, lambda count: _fits(site, guest, count=count)):
        yield {"count": count}
