"""Every figure of a run, as one Markdown table for each case."""

from collections.abc import Sequence

from .model import Case, Client, key_of, number
from .results import Results

# Figure, heading, and whether its ratio follows.
Column = tuple[str, str, bool]
MEMORY: Column = ("peak_mib", "Peak MiB", False)
COSTS: list[Column] = [("cpu_us", "CPU µs", True), ("allocations", "Allocations", False), MEMORY]
THROUGHPUT: list[Column] = [("rate", "msg/s", True), *COSTS, ("stand_in_us", "Stand-in's CPU µs", False)]
LATENCY: list[Column] = [("p50_us", "p50 µs", True), ("p99_us", "p99 µs", True)]
COLUMNS_BY_ROLE: dict[str, list[Column]] = {
    "latency": [("rate", "msg/s", False), *LATENCY, *COSTS],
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


def case_table(results: Results, case: Case) -> str:
    def spread_cell(client: Client, figure: str) -> str:
        spread = results.spread(key_of(case, client), figure)
        if spread is None:
            return "–"
        median, low, high = map(number, spread)
        return median if low == high else f"{median} ({low}–{high})"

    def ratio_cell(client: Client, figure: str) -> str:
        pair = case.comparison(client)
        return str(pair and results.ratio(key_of(case, pair[0]), key_of(case, pair[1]), figure) or "")

    pairs = [case.comparison(client) for client in case.clients]
    columns = [
        ["Client", *(client.label for client in case.clients)],
        ["Runs", *(f"{results.rounds(key_of(case, client))} × {client.job.count:,}" for client in case.clients)],
    ]
    if any(pairs):
        columns.append(["Ratios are", *(f"{pair[0].name} ÷ {pair[1].name}" if pair else "" for pair in pairs)])
    for figure, heading, with_ratio in COLUMNS_BY_ROLE.get(case.clients[0].role, THROUGHPUT):
        if any(results.spread(key_of(case, client), figure) for client in case.clients):
            columns.append([heading, *(spread_cell(client, figure) for client in case.clients)])
            if with_ratio and any(pairs):
                columns.append(["Ratio", *(ratio_cell(client, figure) for client in case.clients)])
    return markdown(list(zip(*columns)))


def results_tables(results: Results, cases: Sequence[Case]) -> str:
    return "\n\n".join(f"### {case.title}\n\n{case_table(results, case)}" for case in cases)
