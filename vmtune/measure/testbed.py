"""The way to run experiments: open a testbed once, then measure any sides on it.

with open_testbed(Setup(specs=("stream",))) as bed:
    results = bed.measure([HostSide(), ProfileSide("guest", load_profile("one-large-vm"))])
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from datetime import UTC, datetime
from functools import cached_property

from vmtune.errors import DoesNotFit, InputError
from vmtune.host.model import Host
from vmtune.measure.admission import check_comparable, check_host_settings, check_unoccupied, check_work
from vmtune.measure.conditions import LoadWatch
from vmtune.measure.experiment import Experiment, Observer
from vmtune.measure.lineup import Entrant, Lineup
from vmtune.measure.machine_facts import FACTS_SCRIPT, MachineFacts, read_facts
from vmtune.measure.results import QUICK_RUN, Results, Skip
from vmtune.measure.resuming import continued
from vmtune.measure.saved_sides import with_saved
from vmtune.measure.schedule import Work
from vmtune.measure.setup import DEFAULT_ROUNDS, MAX_ROUNDS, QUICK_ROUNDS, Setup
from vmtune.measure.side_records import guest_record, host_record
from vmtune.measure.sides import AnySide, GuestSide, HostSide, SavedSide, numbered
from vmtune.measure.specs import Selection, parse_specs
from vmtune.measure.stations.local import LocalStation
from vmtune.measure.stations.remote import SshStation, ssh_command
from vmtune.measure.stations.station import Station, shell_output
from vmtune.measure.turns import Announce, Turn, guest_turn, host_turn
from vmtune.plan.profile import HostSettings
from vmtune.virt.connection import is_remote, resolve_uri
from vmtune.virt.lab import Lab, open_lab
from vmtune.virt.neighbours import pinned_guests
from vmtune.virt.sources import load_host

log = logging.getLogger(__name__)

SettingsApplier = Callable[[HostSettings], AbstractContextManager[object]]


class Testbed:
    """Made by `open_testbed`. The lab and the SSH session open when a side first needs them."""

    def __init__(self, setup: Setup, stack: ExitStack) -> None:
        self.setup, self._stack = setup, stack
        self._selection = parse_specs(setup.specs) if setup.specs or not setup.command else Selection((), ())
        self._uri = resolve_uri(setup.lab.uri)
        self._remote = is_remote(self._uri)
        if setup.ssh and not self._remote:
            raise InputError(f"--ssh is for a remote host, and {self._uri} is this one", "Name it with --connect too.")
        if setup.prepare_host and self._remote:
            raise InputError("--prepare-host changes only this machine", "Run vmtune audit --apply on the remote one.")

    @cached_property
    def lab(self) -> Lab:
        return self._stack.enter_context(open_lab(self.setup.lab))

    @property
    def emulated(self) -> bool:
        """Whether guests would be emulated."""
        return self.lab.info.emulated

    @property
    def host(self) -> Host:
        """The machine that is measured, as it is now."""
        return load_host(self._uri if self._remote else None)

    def measure(
        self,
        sides: Sequence[AnySide],
        rounds: int | None = None,
        observer: Observer | None = None,
        *,
        command: Sequence[str] = (),
        resume: Results | None = None,
    ) -> Results:
        """Set the other sides against the first. `command` is recorded as the way to repeat the run."""
        if not sides or not 1 <= (1 if rounds is None else rounds) <= MAX_ROUNDS:
            raise InputError(f"an experiment needs a side, and from 1 to {MAX_ROUNDS} rounds", "Ask for that.")
        sides = numbered(sides)
        saved = [side for side in sides if isinstance(side, SavedSide)]
        live = [side for side in sides if not isinstance(side, SavedSide)]
        if not live:
            check_comparable(sides[0].name, [], saved)
            empty = Results(sides={}, results=(), command=tuple(command))
            return with_saved(empty, saved, [side.name for side in sides])
        with ExitStack() as stack:
            station = self._station_for(live)
            host, entrants, apply_settings = self._line_up(live, stack)
            check_comparable(sides[0].name, entrants, saved)
            facts = self._facts(station, with_lab=any(entrant.seats for entrant in entrants))
            if not self.setup.prepare_host:
                check_host_settings(entrants, facts)
            results = self._blank_results(entrants, host, facts, rounds, tuple(command))
            order = [side.name for side in sides if side in saved or side.name in results.sides]
            running = [entrant for entrant in entrants if not entrant.same_as]
            experiment = Experiment(
                running,
                self._take_turn,
                apply_settings,
                LoadWatch(station, (cpu for entrant in running for cpu in entrant.cpus)) if station else None,
                lambda so_far: with_saved(so_far, saved, order),
                observer or Observer(),
            )
            return experiment.run(continued(results, resume) if resume else results)

    def _line_up(
        self, sides: Sequence[HostSide | GuestSide], stack: ExitStack
    ) -> tuple[Host, list[Entrant], SettingsApplier]:
        lab = self.lab if any(isinstance(side, GuestSide) for side in sides) else None
        work: list[Work] = [*self._selection.requests, *([self.setup.command] if self.setup.command else [])]

        def line_up(host: Host) -> list[Entrant]:
            return Lineup(self.setup, host, work, lab, emulated=bool(lab and lab.info.emulated)).entrants(sides)

        host = self.host
        entrants = line_up(host)
        check_work(entrants)
        if not self.setup.share_cores:
            neighbours = self.lab.pinned_guests() if lab or self._remote else pinned_guests(None, host.usable)
            check_unoccupied(host, entrants, neighbours)
        if not self.setup.prepare_host:
            return host, entrants, lambda _: nullcontext()
        apply_settings = self._prepare_host(entrants, stack)
        host = self.host
        return host, line_up(host), apply_settings

    def _prepare_host(self, entrants: Sequence[Entrant], stack: ExitStack) -> SettingsApplier:
        """For all the sides at once, so that none runs on a host that is better set up than another's."""
        from vmtune.checks.audit.prepare import prepared_host

        groups = [
            [each.domain for each in self.lab.prepare_all(entrant.wanted, ample_pages=True)]
            for entrant in sorted(entrants, key=lambda entrant: entrant.name == "guest")
            if entrant.seats
        ]
        if not groups:
            raise InputError("--prepare-host has no guest to prepare for", "Add a guest side, or leave the flag out.")
        prepared = stack.enter_context(prepared_host(groups[0]))
        for domains in groups[1:]:
            stack.enter_context(prepared.also(domains))
        return prepared.settings

    def _blank_results(
        self, entrants: Sequence[Entrant], host: Host, facts: MachineFacts, rounds: int | None, command: tuple[str, ...]
    ) -> Results:
        sides = {
            each.name: guest_record(each, host, facts, self.lab.info) if each.seats else host_record(each, host, facts)
            for each in entrants
        }
        for entrant in entrants:
            if entrant.same_as:
                log.info("%s is the same as %s on this host, and is not run.", entrant.name, entrant.same_as)
        brief = self.setup.quick or any(side.execution == "emulated" for side in sides.values())
        return Results(
            sides=sides,
            results=(),
            skipped=tuple(
                Skip(side=entrant.name, bench=skip.bench, params={**skip.params}, reason=skip.reason)
                for entrant in entrants
                if not entrant.same_as
                for skip in entrant.schedule.skipped
            ),
            tables=self._selection.tables,
            no_verdict=QUICK_RUN if self.setup.quick else "",
            rounds_planned=rounds or (QUICK_ROUNDS if brief else DEFAULT_ROUNDS),
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            specs=self.setup.specs,
            command=command,
        )

    def _take_turn(self, entrant: Entrant, announce: Announce) -> Turn:
        if entrant.seats:
            return guest_turn(entrant, self.lab, lambda disk: self._station.disk(disk), announce)
        return host_turn(entrant, self._station, announce)

    def _station_for(self, sides: Sequence[HostSide | GuestSide]) -> Station | None:
        """Guests alone on a remote host need no login there."""
        hosted = any(isinstance(side, HostSide) for side in sides)
        if self._remote and not (hosted or self.setup.ssh):
            return None
        if hosted and isinstance(self._station, SshStation) and self.setup.command:
            self._station.require_same(self.setup.command.argv[0])
        return self._station

    @cached_property
    def _station(self) -> Station:
        if not self._remote:
            return LocalStation(self._stack, self.setup.scratch)
        return SshStation(self._stack, ssh_command(self._uri, self.setup.ssh), self.setup.scratch)

    def _facts(self, station: Station | None, with_lab: bool) -> MachineFacts:
        if station is None:
            return MachineFacts("bare-metal", hostname=self.lab.info.hostname)
        facts = read_facts(shell_output(station, FACTS_SCRIPT, "reading the host's settings").split("\n"))
        expected = self.lab.info.hostname if with_lab else facts.hostname
        if expected.partition(".")[0].lower() != facts.hostname.partition(".")[0].lower():
            raise DoesNotFit(
                f"the guests would run on {expected}, and the host side on {facts.hostname}",
                "Name the same machine in --connect and --ssh, as in --connect qemu+ssh://HOST/system.",
            )
        return facts


@contextmanager
def open_testbed(setup: Setup) -> Iterator[Testbed]:
    """Whatever it starts or makes is gone when the block ends."""
    with ExitStack() as stack:
        yield Testbed(setup, stack)
