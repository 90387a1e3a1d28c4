"""What the docs show of a run: the table of docs/performance.md, and the README's figures."""

from collections.abc import Sequence
from typing import NamedTuple

from .model import BenchError, Case, number
from .results import Results
from .tables import markdown

BEGIN, END = "<!-- figures:begin -->", "<!-- figures:end -->"
UNITS = {"rate": "messages a second", "cpu_us": "CPU µs", "allocations": "allocations",
         "p50_us": "median µs", "p99_us": "99th percentile µs"}


class Row(NamedTuple):
    """One of our clients. Unless it is "ours", it is compared with one other client and not with each column."""

    title: str
    case: str
    figures: tuple[str, ...] = ("rate", "cpu_us")
    client: str = "ours"


ROWS = (
    Row("Pipelined publish", "publish", ("rate", "cpu_us", "allocations")),
    Row("Consume and ack", "consume", ("rate", "cpu_us", "allocations")),
    Row("Send to handler at half load", "latency", ("p50_us", "p99_us", "cpu_us")),
    Row("Send and wait, 1 thread", "send-and-wait"),
    Row("Send and wait, 16 threads", "send-and-wait-16"),
    Row("Publish 1 MiB", "publish-1mib-classic"),
    Row("Publish 1 MiB to a quorum queue", "publish-1mib-quorum"),
    Row("Batches at prefetch 1000, against no acks", "consume", client="ours-batch"),
    Row("Worker, against `consume()`", "consume", ("rate", "cpu_us", "allocations"), "worker"),
    Row("Worker without JSON, against `consume()`", "consume", ("rate", "cpu_us", "allocations"), "worker-bare"),
    Row("Ten transports, against one on the same ten queues", "consume", client="transports"),
    Row("`async_send()`, against `send()`", "publish", client="async"),
    Row("`async_consume()`, against `consume()`", "consume", client="async"),
    Row("Outbox relay, against `send()`", "outbox-rate", client="relay"),
)
HEADLINES = (
    ("Publishing with confirms: rate", "publish", "rate"),
    ("Publishing with confirms: CPU", "publish", "cpu_us"),
    ("Consuming with acks: rate", "consume", "rate"),
    ("Consuming with acks: CPU", "consume", "cpu_us"),
    ("From send to handler: median time", "latency", "p50_us"),
    ("16 threads that await each confirm, against 16 connections: rate", "send-and-wait-16", "rate"),
)


def results_table(results: Results, cases: Sequence[Case], peers: Sequence[str]) -> str:
    others = {"plain": "rabbitmq-c, same work", "bare": "rabbitmq-c, bare", **{peer: peer for peer in peers},
              "symfony": "Symfony", "released": "Last release"}
    pairs = {(case.name, client.name): case.comparison(client) for case in cases for client in case.clients}

    def cell(row: Row, figure: str, shown: str, against: str) -> str:
        spread = results.spread(f"{row.case}/{shown}", figure)
        if spread is None:
            return ""
        ratio = results.ratio(f"{row.case}/{row.client}", f"{row.case}/{against}", figure)
        has_ratio = ratio and figure != "allocations"
        return number(spread.median) + (f"<br>×&nbsp;{str(ratio).replace(' ', '&nbsp;')}" if has_ratio else "")

    lines = [["Case", "Figure", "consoomer", *others.values()]]
    for row in ROWS:
        pair = pairs[row.case, row.client]
        for figure in row.figures:
            lines.append([row.title if figure == row.figures[0] else "", UNITS[figure],
                          cell(row, figure, row.client, pair[1].name if pair else ""),
                          *("" if pair else cell(row, figure, other, other) for other in others)])
    return markdown(lines)


def headline_table(results: Results, peers: Sequence[str]) -> str:
    def cell(case: str, other: str, figure: str) -> str:
        ratio = results.ratio(f"{case}/ours", f"{case}/{other}", figure)
        if ratio is None:
            return ""
        return f"{ratio.value:.2f} ×" + (" (a tie)" if ratio.low <= 1 <= ratio.high else "")

    return markdown([["consoomer's figure divided by that of", "rabbitmq-c", *peers],
                     *([title, *(cell(case, other, figure) for other in ("plain", *peers))]
                       for title, case, figure in HEADLINES)])


def with_figures(page: str, content: str) -> str:
    before, begin, rest = page.partition(BEGIN)
    _, end, after = rest.partition(END)
    if not end:
        raise BenchError(f"README.md and docs/performance.md each need the lines {BEGIN} and {END}")
    return f"{before}{begin}\n\n{content}\n\n{end}{after}"
