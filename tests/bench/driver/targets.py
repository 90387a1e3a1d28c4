"""The speeds that the project aims at, and whether a run met them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from .model import number
from .results import Ratio, Results
from .tables import markdown

# What "the same cost" and "flat memory" allow.
TIE = 1.15


@dataclass(frozen=True)
class Target:
    """A bound on one figure of a client, or on its ratio to that of the client `against` in the same case."""

    subject: str
    case: str
    client: str
    figure: str
    relation: Literal["≥", "≤"]
    bound: float
    against: str = ""
    unit: str = "×"

    def row(self, results: Results) -> list[str] | None:
        """A ratio whose interval holds the bound decides nothing. Any other figure is judged by its median."""
        key = f"{self.case}/{self.client}"
        measured = (results.ratio(key, f"{self.case}/{self.against}", self.figure) if self.against
                    else results.spread(key, self.figure))
        if measured is None:
            return None
        value = measured[0]
        verdict = "met" if (value >= self.bound if self.relation == "≥" else value <= self.bound) else "**missed**"
        if not isinstance(measured, Ratio):
            return [self.subject, f"{self.relation} {number(self.bound)} {self.unit}", number(value), verdict]
        if measured.low < self.bound < measured.high:
            verdict = "within the noise"
        return [self.subject, f"{self.relation} {self.bound:.2f} {self.unit}", str(measured), verdict]


def flat(subject: str, case: str, client: str, against: str) -> list[Target]:
    return [
        Target(f"{subject}: CPU a message", case, client, "cpu_us", "≤", TIE, against),
        Target(f"{subject}: peak memory", case, client, "peak_mib", "≤", TIE, against),
    ]


TARGETS = [
    Target("Publish: rate against rabbitmq-c", "publish", "ours", "rate", "≥", 1.1, "plain"),
    Target("Publish: CPU against the last release", "publish", "ours", "cpu_us", "≤", 0.65, "released"),
    Target("Publish: allocations", "publish", "ours", "allocations", "≤", 2, unit="a message"),
    Target("Consume: rate against no acks", "consume", "ours", "rate", "≥", 0.9, "bare"),
    Target("Consume in batches: rate against no acks", "consume", "ours-batch", "rate", "≥", 0.9, "bare"),
    Target("Consume: CPU against the last release", "consume", "ours", "cpu_us", "≤", 0.8, "released"),
    Target("Consume: rate against rabbitmq-c", "consume", "ours", "rate", "≥", 1.4, "plain"),
    Target("Consume: CPU against rabbitmq-c", "consume", "ours", "cpu_us", "≤", 1, "plain"),
    Target("Consume: rate against Symfony", "consume", "ours", "rate", "≥", 5, "symfony"),
    Target("Send and wait, 1 thread: rate against rabbitmq-c", "send-and-wait", "ours", "rate", "≥", 0.85, "plain"),
    Target("Send and wait, 16 threads: the same", "send-and-wait-16", "ours", "rate", "≥", 1.5, "plain"),
    Target("Worker: CPU against the transport", "consume", "worker", "cpu_us", "≤", 1.2, "ours"),
    Target("Worker: allocations", "consume", "worker", "allocations", "≤", 8, unit="a message"),
    Target("Worker without JSON: CPU against the transport", "consume", "worker-bare", "cpu_us", "≤", 1.2, "ours"),
    Target("Worker without JSON: allocations", "consume", "worker-bare", "allocations", "≤", 8, unit="a message"),
    Target("10 transports: CPU against one on 10 queues", "consume", "transports", "cpu_us", "≤", TIE, "queues"),
    Target("10 transports: CPU against one on 1 queue", "consume", "transports", "cpu_us", "≤", TIE, "ours"),
    Target("1 MiB publish: CPU against rabbitmq-c", "publish-1mib-classic", "ours", "cpu_us", "≤", 1, "plain"),
    Target("1 MiB publish, quorum: rate against rabbitmq-c", "publish-1mib-quorum", "ours", "rate", "≥", 0.95, "plain"),
    Target("1 MiB consume: rate against rabbitmq-c", "consume-1mib-classic", "ours", "rate", "≥", 1, "plain"),
    Target("Round trip: p50 against rabbitmq-c", "round-trip", "ours", "p50_us", "≤", 1.3, "plain"),
    Target("Stand-in, consume: rate against rabbitmq-c", "stand-in-consume", "ours", "rate", "≥", 5, "plain"),
    Target("Stand-in, publish: rate against rabbitmq-c", "stand-in-publish", "ours", "rate", "≥", 5, "plain"),
    *flat("10 × the messages, consume", "scale-consume", "messages", "base"),
    *flat("10 × the messages, publish", "scale-publish", "messages", "base"),
    *flat("10 queues", "scale-consume", "queues", "messages"),
    Target("Worker: CPU at rest on nine transports", "worker-idle", "ours", "core_percent", "≤", 1, unit="% of a core"),
    Target("Worker: dispatch to handler, p99", "worker-pick-up", "ours", "p99_us", "≤", 10_000, unit="µs"),
    Target("Worker, empty handler: rate against the transport", "consume", "worker", "rate", "≥", 0.8, "ours"),
    Target("Worker, 16 threads, 10 ms handler: rate", "worker-threads", "ours", "rate", "≥", 1400, unit="msg/s"),
    Target("Relay: rate against pipelined publish", "outbox-rate", "relay", "rate", "≥", 0.5, "publish"),
    Target("Relay: rate with a million rows against few", "outbox-rate", "million", "rate", "≥", 1 / TIE, "relay"),
    Target("Relay: commit to consumer, p50", "outbox-latency", "new", "p50_us", "≤", 10_000, unit="µs"),
    Target("Relay: the same after a million rows", "outbox-latency", "million", "p50_us", "≤", 10_000, unit="µs"),
    Target("Batches of 100: rate against single messages", "handling-batches", "batches", "rate", "≥", 50, "single"),
    Target("Order over 1,000 keys: rate against unordered", "handling-order", "ordered", "rate", "≥", 0.85, "unordered"),
    Target("Plain format: rate against Symfony's", "handling-format", "plain", "rate", "≥", 1, "symfony"),
    Target("Asio, publish: rate against blocking", "publish", "async", "rate", "≥", 0.9, "ours"),
    Target("Asio, consume: rate against blocking", "consume", "async", "rate", "≥", 0.9, "ours"),
    Target("Asio, 100 coroutines: the same", "async-consume", "async-100", "rate", "≥", 0.9, "blocking"),
    Target("Asio, batches: the same", "async-batches", "async", "rate", "≥", 0.9, "blocking"),
    *(Target(f"Asio, {fault.replace('-', ' ')}: longest timer gap",
             "async-timer", fault, "longest_us", "≤", 5000, unit="µs")
      for fault in ("full-window", "silent-port", "stuck-lookup", "alarm", "restart")),
]


def ahead_of(peer: str) -> Iterator[Target]:
    for case in ("publish", "consume"):
        yield Target(f"{case.capitalize()}: rate against {peer}", case, "ours", "rate", "≥", 1, peer)
        yield Target(f"{case.capitalize()}: CPU against {peer}", case, "ours", "cpu_us", "≤", 1, peer)
    for percentile in ("p50", "p99"):
        yield Target(f"Latency: {percentile} against {peer}", "latency", "ours", f"{percentile}_us", "≤", 1, peer)


def targets_table(results: Results, peers: Sequence[str] = ()) -> str:
    """Only the targets that this run measured; empty if there is none."""
    targets = [*TARGETS, *(target for peer in peers for target in ahead_of(peer))]
    rows = [row for target in targets if (row := target.row(results))]
    return markdown([["Case", "Target", "Measured", "Result"], *rows]) if rows else ""
