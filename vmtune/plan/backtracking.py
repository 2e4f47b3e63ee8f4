"""The last resort for several guests that each span nodes: try every choice of dies, on a host with few."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from vmtune.plan.arithmetic import divisors
from vmtune.plan.ledger import Demand, Ledger
from vmtune.plan.shapes import in_order, nodes_of
from vmtune.plan.stock import Die, Fit, Slot, Stock

_MOST_DIES = 10  # the choices grow faster than exponentially


def search_spans(stock: Stock, ledger: Ledger, demand: Demand, count: int, cores: int) -> Fit | None:
    """Unlike the quick way, this lets guests of equal size differ in shape."""

    def extend(fit: Fit, dies: Sequence[Die], room: Mapping[int | None, int]) -> Fit | None:
        left = count - len(fit.slots)
        if not left:
            return fit
        for first in range(len(dies) - 2 * left + 1):  # in order of their first dies, since guests are alike
            for slot in _slots(dies[first], dies[first + 1 :], cores, len(dies) - first - 2 * (left - 1)):
                used = Counter(die.node for die in slot for _ in die.cores)
                if any(used[node] > room[node] for node in used):
                    continue
                after = fit.ledger.copy()
                if sizes := after.take(nodes_of(slot), demand):
                    keys = {die.key for die in slot}
                    rest = [die for die in dies[first + 1 :] if die.key not in keys]
                    less = {node: free - used[node] for node, free in room.items()}
                    if found := extend(Fit([*fit.slots, (slot, sizes)], after), rest, less):
                        return found
        return None

    whole = [die for die in stock.dies if die.whole]
    return extend(Fit([], ledger), whole, stock.room) if len(whole) <= _MOST_DIES else None


def _slots(first: Die, others: Sequence[Die], cores: int, most_dies: int) -> Iterator[Slot]:
    for size in divisors(cores)[1:]:
        if size <= len(first.cores) and cores // size <= most_dies:
            for chosen in combinations([die for die in others if len(die.cores) >= size], cores // size - 1):
                yield in_order([die.cut(size) for die in (first, *chosen)])
