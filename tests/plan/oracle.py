"""Whether equal guests fit a small x86 host, by trying every way. It shares no code with the planner."""

from collections import Counter
from functools import cache
from itertools import combinations, product

from tests.plan.helpers import GIB
from tests.plan.invariants import spare_memory


def fits(host, reserve, count, cores, gib):
    """`count` guests of `cores` whole cores and `gib` 1 GiB pages each."""
    dies = Counter((core.node, core.socket, core.l3) for core in host.cores)
    budget = {node: max(0, size - reserve) for node, size in Counter(core.node for core in host.cores).items()}
    pages = {node: int(spare_memory(host.node_by_id[node]) // GIB) for node in budget}

    def shapes(size):
        for number in range(1, len(dies) + 1):
            for chosen in combinations(dies, number) if size % number == 0 else ():
                per_node = Counter(die[0] for die in chosen for _ in range(size // number))
                if all(dies[die] >= size // number for die in chosen) and all(
                    used <= budget[node] for node, used in per_node.items()
                ):
                    yield chosen, per_node

    largest = max(
        (size for size in range(1, len(host.cores) + 1) for _, nodes in shapes(size) if len(nodes) == 1), default=0
    )
    may_span = count == 1 or cores > largest or all(gib > pages[node] for node in budget if budget[node])
    options = [
        (chosen, per_node, dict(zip(per_node, split, strict=True)))
        for chosen, per_node in shapes(cores)
        if may_span or len(per_node) == 1
        for split in product(range(1, gib + 1), repeat=len(per_node))
        if sum(split) == gib
    ]

    @cache
    def search(left, first, free, node_cores, node_pages):
        if not left:
            return True
        for index, (chosen, per_node, split) in enumerate(options[first:], start=first):
            now = dict(zip(dies, free, strict=True))
            if len(chosen) == 1:
                now[chosen[0]] -= cores
            else:
                now |= {die: 0 if now[die] == dies[die] else -1 for die in chosen}
            state = (
                tuple(now.values()),
                tuple(had - per_node[node] for node, had in zip(budget, node_cores, strict=True)),
                tuple(had - split.get(node, 0) for node, had in zip(budget, node_pages, strict=True)),
            )
            if min(map(min, state)) >= 0 and search(left - 1, index, *state):
                return True
        return False

    return search(count, 0, tuple(dies.values()), tuple(budget.values()), tuple(pages.values()))
