"""The targets, judged on medians."""

import operator
from dataclasses import dataclass
from typing import Literal

from .model import Results

# "The same cost" and "flat memory" allow for the noise between two runs.
TIE = 1.15

RELATIONS = {"≥": operator.ge, "≤": operator.le, "<": operator.lt}


@dataclass(frozen=True)
class Target:
    """A bound on one figure of a client, or on its ratio to that of the client `against` in the same case."""

    subject: str
    case: str
    client: str
    figure: str
    relation: Literal["≥", "≤", "<"]
    bound: float
    against: str = ""
    unit: str = "×"

    def measured(self, results: Results) -> float | None:
        key = f"{self.case}/{self.client}"
        if self.against:
            return results.ratio(key, f"{self.case}/{self.against}", self.figure)
        return results.median(key, self.figure)

    def is_met_by(self, value: float) -> bool:
        return bool(RELATIONS[self.relation](value, self.bound))


def flat(subject: str, case: str, client: str) -> list[Target]:
    return [
        Target(f"{subject}: CPU a message", case, client, "cpu_us", "≤", TIE, "base"),
        Target(f"{subject}: peak memory", case, client, "peak_mib", "≤", TIE, "base"),
    ]


TARGETS = [
    Target("Consume: rate against the textbook loop", "consume", "ours", "rate", "≥", 1.4, "textbook"),
    Target("Consume: faster than the textbook loop", "consume", "ours", "rate", "≥", 1, "textbook"),
    Target("Consume: rate against Symfony", "consume", "ours", "rate", "≥", 5, "symfony"),
    Target("Consume: CPU against the textbook loop", "consume", "ours", "cpu_us", "<", 1, "textbook"),
    Target("Batches: rate against no acks", "consume", "ours-batch", "rate", "≥", 0.92, "no-ack"),
    Target("Batches: CPU against the textbook loop", "consume", "ours-batch", "cpu_us", "≤", 0.6, "textbook"),
    Target("Publish: rate against rabbitmq-c", "publish", "ours", "rate", "≥", 0.95, "pipelined"),
    Target("Publish: half of rabbitmq-c's CPU", "publish", "ours", "cpu_us", "≤", 1 / 2, "pipelined"),
    Target("Publish: a third of rabbitmq-c's CPU", "publish", "ours", "cpu_us", "≤", 1 / 3, "pipelined"),
    Target("Send and wait, 1 thread: rate against rabbitmq-c", "send-and-wait", "ours", "rate", "≥", 0.85, "plain"),
    Target("Send and wait, 16 threads: the same", "send-and-wait", "ours-16", "rate", "≥", 4.5, "plain"),
    Target("Round trip: p50 against rabbitmq-c", "round-trip", "ours", "p50_us", "≤", 1.3, "plain"),
    Target("Stand-in, consume: rate against rabbitmq-c", "stand-in-consume", "ours", "rate", "≥", 5, "textbook"),
    Target("Stand-in, publish: rate against rabbitmq-c", "stand-in-publish", "ours", "rate", "≥", 5, "pipelined"),
    Target("1 MiB, consume: rate against rabbitmq-c", "consume-1mib-classic", "ours", "rate", "≥", 1, "textbook"),
    Target("1 MiB, publish: rate against rabbitmq-c", "publish-1mib-classic", "ours", "rate", "≥", 1, "pipelined"),
    *flat("10 × the messages, consume", "scale-consume", "messages"),
    *flat("10 × the messages, publish", "scale-publish", "messages"),
    *flat("10 queues", "scale-consume", "queues"),
    *flat("10 transports", "scale-consume", "transports"),
    Target("Worker: CPU at rest on nine transports", "worker-idle", "ours", "core_percent", "<", 1, unit="% of a core"),
    Target("Worker: dispatch to handler, p99", "worker-pick-up", "ours", "p99_us", "<", 10_000, unit="µs"),
    Target("Worker, empty handler: rate against the transport", "consume", "worker", "rate", "≥", 0.8, "ours"),
    Target("Worker, 16 threads, 10 ms handler: rate", "worker-threads", "ours", "rate", "≥", 1400, unit="msg/s"),
    Target("Relay: rate against pipelined publish", "outbox-rate", "relay", "rate", "≥", 0.5, "publish"),
    Target("Relay: rate with a million rows against few", "outbox-rate", "million", "rate", "≥", 1 / TIE, "relay"),
    Target("Relay: commit to consumer, p50", "outbox-latency", "new", "p50_us", "<", 10_000, unit="µs"),
    Target("Relay: the same after a million rows", "outbox-latency", "million", "p50_us", "<", 10_000, unit="µs"),
    Target("Batches of 100: rate against single messages", "handling-batches", "batches", "rate", "≥", 50, "single"),
    Target("Order over 1,000 keys: rate against unordered", "handling-order", "ordered", "rate", "≥", 0.85, "unordered"),
    Target("Plain format: rate against Symfony's", "handling-format", "plain", "rate", "≥", 1, "symfony"),
    Target("Asio, publish: rate against blocking", "async-publish", "async", "rate", "≥", 0.9, "blocking"),
    Target("Asio, consume: rate against blocking", "async-consume", "async", "rate", "≥", 0.9, "blocking"),
    Target("Asio, 100 coroutines: the same", "async-consume", "async-100", "rate", "≥", 0.9, "blocking"),
    Target("Asio, batches: the same", "async-batches", "async", "rate", "≥", 0.9, "blocking"),
    *(Target(f"Asio, {fault.replace('-', ' ')}: longest timer gap",
             "async-timer", fault, "longest_us", "<", 5000, unit="µs")
      for fault in ("full-window", "silent-port", "stuck-lookup", "alarm", "restart")),
]

TARGET_CASES = frozenset(target.case for target in TARGETS)
