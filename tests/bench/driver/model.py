"""What the benchmark runs, and what it keeps of each run."""

import math
from dataclasses import dataclass, replace
from typing import Literal

Figures = dict[str, float]
Program = Literal["plain", "transport", "async", "worker", "outbox", "symfony", "released", "peer"]
Fault = Literal["none", "silent-port", "stuck-lookup", "alarm", "restart"]


class BenchError(Exception):
    """A failure whose text is all that the user needs."""


@dataclass(frozen=True)
class Job:
    """The part of job.hpp's Job that does not depend on the servers."""

    count: int
    size: int = 256
    queues: int = 1
    transports: int = 1
    threads: int = 1
    prefetch: int = 100  # zero leaves it to the worker
    batch: int = 1  # one means consume() or on(), more means get() or on_batch(), or one ack for so many
    window: int = 1000  # unconfirmed publishes
    pause_ms: int = 0  # a handler's sleep, the gap between probes, or the time at rest
    order_keys: int = 0  # the keys of order_by; zero leaves a worker unordered
    backlog: int = 0  # further rows in an outbox
    rate: int = 0  # sends a second when latency is measured; zero is as many as possible
    # rabbitmq-c publishes with no message_id and not as mandatory, and consumes without acks. A worker parses no JSON.
    bare: bool = False
    plain_format: bool = False  # a worker reads the plain format, and not Symfony's
    quorum: bool = False
    shared: bool = False  # the `persistent` option


@dataclass(frozen=True)
class Client:
    name: str
    label: str
    program: Program
    role: str
    job: Job
    fault: Fault = "none"  # for the role "tick"
    against: str = ""  # whom one of our clients is compared with, if not the first of its case

    @property
    def ours(self) -> bool:
        return self.program in ("transport", "async", "worker", "outbox")

    @property
    def main_figures(self) -> tuple[str, ...]:
        """Those that rounds are repeated for. A 99th percentile would take too long."""
        if self.role in ("latency", "round-trip", "commit-to-consumer"):
            return ("p50_us",)
        return () if self.role == "tick" else ("rate", "cpu_us")

    @property
    def needs_backlog(self) -> bool:
        return self.role in ("consume", "poll")

    @property
    def leaves_backlog(self) -> bool:
        return self.role in ("publish", "send-and-wait")

    @property
    def needs_database(self) -> bool:
        return self.program == "outbox" or self.role in ("idle", "pick-up")

    @property
    def reports_tally(self) -> bool:
        """A relay compares its queue with its table itself."""
        return not self.leaves_backlog and self.role != "relay"

    @property
    def needs_spare_broker(self) -> bool:
        return self.fault in ("alarm", "restart")

    def scaled(self, factor: float) -> "Client":
        """Every queue keeps an equal share, of two messages or more."""
        job = replace(self.job, backlog=round(self.job.backlog * factor))
        if self.role in ("idle", "tick"):
            return replace(self, job=replace(job, pause_ms=math.ceil(job.pause_ms * factor)))
        return replace(self, job=replace(job, count=max(2, round(job.count * factor / job.queues)) * job.queues))


@dataclass(frozen=True)
class Case:
    """Clients that run side by side in each round."""

    name: str
    title: str
    clients: tuple[Client, ...]
    stand_in: bool = False
    tls: bool = False
    open_to_peers: bool = False

    def comparison(self, client: Client) -> tuple[Client, Client] | None:
        """The numerator and denominator of a client's ratios. Ours is always divided by another library's."""
        other = next((each for each in self.clients if each.name == client.against), self.clients[0])
        if other == client:
            return None
        return (client, other) if client.ours else (other, client)


def derive(job: Job, raw: Figures) -> Figures:
    """Turns a program's totals into the figures that tables and targets use."""
    figures = {name: raw[name] for name in ("p50_us", "p99_us", "longest_us", "failed_sends") if name in raw}
    figures["rate"] = job.count / raw["seconds"]
    figures["cpu_us"] = raw["cpu_seconds"] * 1e6 / job.count
    figures["core_percent"] = raw["cpu_seconds"] * 100 / raw["seconds"]
    figures["peak_mib"] = raw["peak_kib"] / 1024
    if "allocations" in raw:
        figures["allocations"] = raw["allocations"] / job.count
    if "stand_in_cpu_seconds" in raw:
        figures["stand_in_us"] = raw["stand_in_cpu_seconds"] * 1e6 / job.count
    return figures


def key_of(case: Case, client: Client) -> str:
    return f"{case.name}/{client.name}"


def number(value: float) -> str:
    """Three significant digits, without an exponent."""
    rounded = float(f"{value:.3g}")
    decimals = max(0, 2 - math.floor(math.log10(rounded))) if rounded > 0 else 0
    return f"{rounded:,.{min(decimals, 3)}f}"
