"""One try at seating every guest of a profile."""

from collections.abc import Sequence
from dataclasses import replace

from vmtune.plan.dedicated import seat_dedicated
from vmtune.plan.ledger import Ledger
from vmtune.plan.profile import Guest
from vmtune.plan.seats import Seat
from vmtune.plan.sharing import seat_sharing
from vmtune.plan.site import Site


def try_seating(site: Site, guest: Guest) -> tuple[list[Seat], Ledger] | None:
    if (guest.vcpus or 1) > site.vcpu_limit(guest):
        return None
    return seat_dedicated(site, guest) if guest.dedicated else seat_sharing(site, guest)


def seat_all(site: Site, groups: Sequence[Guest]) -> list[Seat] | Guest:
    """Every seat in the profile's order, or the first kind of guest that does not fit."""
    seats: list[Seat] = []
    for group, guest in sorted(enumerate(groups), key=lambda pair: _urgency(pair[1])):
        seating = try_seating(site, guest)
        if seating is None:
            return guest
        site.commit(*seating)
        seats += (replace(seat, group=group) for seat in seating[0])
    return sorted(seats, key=lambda seat: seat.group)


def _urgency(guest: Guest) -> tuple[int, ...]:
    """Guests that take what is left go last. Of the others, the choosiest go first, and then the largest."""
    takes_the_rest = guest.vcpus is None and (guest.within == "host" or guest.per != "none")
    confined = bool(guest.cpus or guest.nodes or guest.devices or guest.near)
    return (
        not guest.dedicated,
        takes_the_rest,
        not confined,
        guest.vcpus is None,
        guest.prefer == "none",
        -(guest.vcpus or 0),
    )
