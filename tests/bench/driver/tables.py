"""The results as Markdown."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from .cases import ASYNC, HANDLING
from .model import BenchError, Case, Client, Results, key_of, number
from .targets import TARGETS

# Figure, heading, and whether a ratio to the case's first client follows.
Column = tuple[str, str, bool]
MEMORY: Column = ("peak_mib", "Peak MiB", False)
COSTS: list[Column] = [("cpu_us", "CPU µs", True), ("allocations", "Allocations", False), MEMORY]
THROUGHPUT: list[Column] = [("rate", "msg/s", True), *COSTS, ("stand_in_us", "Stand-in's CPU µs", False)]
LATENCY: list[Column] = [("p50_us", "p50 µs", True), ("p99_us", "p99 µs", False)]
COLUMNS_BY_ROLE: dict[str, list[Column]] = {
    "round-trip": LATENCY + COSTS,
    "pick-up": [*LATENCY, MEMORY],
    "commit-to-consumer": LATENCY,
    "tick": [("longest_us", "Longest gap µs", False), ("p99_us", "p99 µs", False),
             ("failed_sends", "Failed sends", False), MEMORY],
    "idle": [("core_percent", "% of a core", False), MEMORY],
}


def markdown(rows: Sequence[Sequence[str]]) -> str:
    """Padded, so that it reads as well in a terminal. The first row is the heading."""
    widths = [max(3, *(len(cell) for cell in column)) for column in zip(*rows)]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def spread_cell(results: Results, key: str, figure: str) -> str:
    spread = results.spread(key, figure)
    if spread is None:
        return "–"
    median, low, high = map(number, spread)
    return median if low == high else f"{median} ({low}–{high})"


def comparison(results: Results, entries: Sequence[tuple[str, Case, Client]]) -> str:
    keys = [key_of(case, client) for _, case, client in entries]
    firsts = [key_of(case, case.clients[0]) for _, case, _ in entries]
    columns = [
        ["Client", *(label for label, _, _ in entries)],
        ["Runs", *(f"{results.rounds(key_of(case, client))} × {client.job.count:,}" for _, case, client in entries)],
    ]
    for figure, heading, with_ratio in COLUMNS_BY_ROLE.get(entries[0][2].role, THROUGHPUT):
        if any(results.spread(key, figure) for key in keys):
            columns.append([heading, *(spread_cell(results, key, figure) for key in keys)])
            if with_ratio and keys != firsts:
                ratios = (results.ratio(key, first, figure) for key, first in zip(keys, firsts))
                columns.append(["Ratio", *("–" if ratio is None else f"{ratio:.2f}" for ratio in ratios)])
    return markdown(list(zip(*columns)))


def results_tables(results: Results, cases: Sequence[Case]) -> str:
    sections = [
        (case.title, [(client.label, case, client) for client in case.clients]) for case in cases if not case.in_matrix
    ]
    for role, title in (("consume", "Consuming"), ("publish", "Publishing")):
        entries = [(f"{case.title.partition(' ')[2]}: {client.label.partition(',')[0]}", case, client)
                   for case in cases if case.in_matrix for client in case.clients if client.role == role]
        sections.append((f"{title} other sizes, on quorum queues and over TLS", entries))
    return "\n\n".join(f"### {title}\n\n{comparison(results, entries)}" for title, entries in sections if entries)


def targets_table(results: Results) -> str:
    """Only the targets that this run measured; empty if there is none."""
    rows = [
        [target.subject, f"{target.relation} {number(target.bound)} {target.unit}", f"{number(value)} {target.unit}",
         "met" if target.is_met_by(value) else "**missed**"]
        for target in TARGETS if (value := target.measured(results)) is not None
    ]
    return markdown([["Case", "Target", "Measured", "Result"], *rows]) if rows else ""


def page_regions(results: Results, cases: Sequence[Case], description: str) -> dict[str, str]:
    """The regions of docs/performance.md that these cases fill. Those of `HANDLING` and `ASYNC` have their own."""
    apart = {name: [case for case in cases if fnmatchcase(case.name, pattern)]
             for name, pattern in (("handling", HANDLING), ("async", ASYNC))}
    others = [case for case in cases if not any(case in own for own in apart.values())]
    regions = {}
    if others:
        regions["summary"] = f"{description}\n\n![Rate and CPU of each client](performance.svg)"
        regions["targets"] = targets_table(results.of(others))
        regions["results"] = results_tables(results, others)
    for name, own in apart.items():
        if own:
            regions[name] = "\n\n".join((description, targets_table(results.of(own)), results_tables(results, own)))
    return regions


def fill_regions(page: str, regions: Mapping[str, str]) -> str:
    """Replaces what stands between `<!-- bench:NAME -->` and `<!-- /bench:NAME -->`."""
    for name, content in regions.items():
        found = re.search(f"<!-- bench:{name} -->(.*?)<!-- /bench:{name} -->", page, re.DOTALL)
        if not found:
            raise BenchError(f"docs/performance.md has no region 'bench:{name}'")
        page = f"{page[:found.start(1)]}\n\n{content}\n\n{page[found.end(1):]}"
    return page
