"""Moves numbered messages through a three-node cluster under a seeded schedule of faults, then checks the ledgers.

Exit status: 0 if nothing was lost, early or hung; 1 if something was; 2 for wrong usage.
"""

import argparse
import json
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import checker
import schedule
from client import Client, Trouble
from cluster import Cluster
from schedule import Fault, Kind

# Short deadlines, so that silences and alarms outlast them.
CONNECTION = "queue_type=quorum&heartbeat=2&connect_timeout=3&rpc_timeout=10&write_timeout=3"
RESENDING = "confirm_timeout=10&retry=1&retry_count=8&retry_backoff=1&retry_max_delay=1000000"
NUMBERS_PER_PRODUCER = 10**12


def microseconds() -> int:
    return time.monotonic_ns() // 1000


class Soak:
    def __init__(self, settings: argparse.Namespace, folder: Path, cluster: Cluster | None) -> None:
        self.settings = settings
        self.folder = folder
        self.cluster = cluster
        self.queue = f"soak-{uuid.uuid4().hex[:8]}"
        self.faults: Counter[str] = Counter()
        self.start = microseconds()
        self.end: int | None = None
        self.deadline = time.monotonic() + settings.time_limit
        ports = cluster.ports if cluster else [settings.port]

        def client(name: str, program: str, options: str, *arguments: str | Path) -> Client:
            dsn_tail = f"{self.queue}?queue={self.queue}&{CONNECTION}&{options}"
            return Client(name, folder, settings.programs / f"soak_{program}", ports, dsn_tail, *map(str, arguments))

        def share(index: int) -> tuple[str, str]:
            """A producer's first number and its rate."""
            return str(index * NUMBERS_PER_PRODUCER), str(settings.rate // 4)

        # The first leaves resending to the library, and the others send again by themselves.
        self.producers = [
            client("producer-retry", "producer", RESENDING, *share(1)),
            client("producer-plain", "producer", "confirm_timeout=3", *share(2)),
            client("producer-async", "async", "confirm_timeout=3", "producer", *share(3)),
            client("producer-outbox", "outbox", "confirm_timeout=3", *share(4), (folder / "outbox.db").resolve()),
        ]
        handler_ms, order = str(settings.handler_ms), "ack-first" if settings.ack_first else "ack-last"
        self.consumers = [
            client("consumer-plain", "consumer", "max_unacked_messages=100", handler_ms, order),
            client("consumer-retry", "consumer", "max_unacked_messages=500&retry=1", handler_ms, order),
            client("consumer-async", "async", "max_unacked_messages=100", "consumer", handler_ms, order),
            client("consumer-worker", "worker", "max_unacked_messages=100&confirm_timeout=3", handler_ms,
                   folder / "retries.ledger"),
        ]
        self.clients = self.producers + self.consumers

    def run(self, faults: list[Fault]) -> None:
        """Leaves the ledgers and run.json, and no client running."""
        trouble = []
        try:
            self.warm_up()
            for fault in faults:
                self.wait_for_messages(fault.after_messages)
                self.inflict(fault)
            self.wait_for_messages(self.settings.messages)
            self.wait_for_traffic()
            self.end = microseconds()
            for producer in self.producers:
                producer.finish()
            self.drain()
            for consumer in self.consumers:
                consumer.finish()
        except (Trouble, subprocess.SubprocessError) as error:
            trouble.append(str(error))
        finally:
            for client in self.clients:
                client.kill()
        peak_kib = {
            "producer": max(client.peak_kib for client in self.producers),
            "consumer": max(client.peak_kib for client in self.consumers),
        }
        end = self.end or microseconds()
        run = {"start": self.start, "end": end, "faults": self.faults, "peak_kib": peak_kib, "trouble": trouble}
        (self.folder / "run.json").write_text(json.dumps(run, indent=1))

    def warm_up(self) -> None:
        # One at a time, so that they do not race to create the same queues.
        for client in self.clients:
            client.start()
            self.wait_until(lambda: client.recorded() > 0, f"the first message of {client.name}")
        self.start = microseconds()

    def inflict(self, fault: Fault) -> None:
        """Returns when the fault is over. One on a node also waits for the node, so a quorum always remains."""
        if fault.kind in schedule.CLIENT_FAULTS:
            self.hit_client(fault)
        else:
            self.hit_node(fault)
        self.faults[fault.kind.value] += 1

    def hit_client(self, fault: Fault) -> None:
        candidates = self.consumers if fault.kind is Kind.KILL_CONSUMER else self.clients
        client = candidates[fault.victim(len(candidates))]
        # A fault shows nothing on a client that is still getting over the one before.
        self.wait_for_traffic(client)
        self.announce(fault, client.name)
        if fault.kind is Kind.KILL_CONSUMER:
            client.watch()
            client.kill()
            client.start()
        elif fault.kind is Kind.CUT:
            for relay in client.relays:
                relay.cut()
        else:
            for relay in client.relays:
                relay.silence()
            self.pause(fault.seconds)
            for relay in client.relays:
                relay.resume()

    def hit_node(self, fault: Fault) -> None:
        assert self.cluster is not None
        self.wait_for_traffic()
        nodes = list(self.cluster.ports)
        if fault.kind is not Kind.ALARM:
            leader = self.cluster.leader(self.queue)
            nodes = [node for node in nodes if (node == leader) == (fault.kind is Kind.KILL_LEADER)]
        node = nodes[fault.victim(len(nodes))]
        self.announce(fault, f"node {self.cluster.ports.index(node) + 1}")
        if fault.kind is Kind.ALARM:
            self.cluster.set_alarm(node, True)
            self.pause(fault.seconds)
            self.cluster.set_alarm(node, False)
        else:
            self.cluster.kill(node)
            self.pause(fault.seconds)
            self.cluster.restart(node)

    def drain(self) -> None:
        """Waits for the confirmed messages. Those that do not come are left for the checker to call lost."""
        audit = checker.Audit(self.folder)
        handled, last_news = -1, time.monotonic()
        while time.monotonic() - last_news < self.settings.patience:
            if (latest := audit.read_consumers()) != handled:
                handled, last_news = latest, time.monotonic()
                if audit.count(checker.CONFIRMED) == 0:
                    return
            self.pause(0.5)

    def confirmed(self) -> int:
        return sum(producer.recorded() for producer in self.producers)

    def wait_for_messages(self, count: int) -> None:
        while (before := self.confirmed()) < count:
            self.wait_until(lambda: self.confirmed() > before, "a confirm")

    def wait_for_traffic(self, *clients: Client) -> None:
        """Waits until each of these clients, or else of all, records another message."""
        for client, before in [(client, client.recorded()) for client in clients or self.clients]:
            self.wait_until(lambda: client.recorded() > before, f"a message at {client.name}")

    def pause(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self.wait_until(lambda: time.monotonic() >= end, "the clock")

    def wait_until(self, condition: Callable[[], bool], what: str) -> None:
        hung = time.monotonic() + checker.HANG_SECONDS
        while not condition():
            for client in self.clients:
                client.watch()
            if time.monotonic() > hung:
                raise Trouble(f"hung: waited {checker.HANG_SECONDS} s for {what}")
            if time.monotonic() > self.deadline:
                raise Trouble(f"not done within --time-limit, {self.settings.time_limit} s")
            time.sleep(0.05)

    def announce(self, fault: Fault, victim: str) -> None:
        seconds = (microseconds() - self.start) / 1e6
        count = f"{self.faults.total() + 1}/{self.settings.faults}"
        print(f"{seconds:6.1f} s {self.confirmed():9} confirmed  {count:>7} {fault.kind.value} {victim}", flush=True)


def at_least(minimum: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < minimum:
            raise argparse.ArgumentTypeError(f"must be at least {minimum}")
        return int(text)

    return integer


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/soak", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--programs", type=Path, required=True, help=argparse.SUPPRESS)
    add("--check-arguments", action="store_true", help=argparse.SUPPRESS)
    add("--results", type=Path, required=True, help=argparse.SUPPRESS)
    add("--quick", action="store_true", help="about a minute: 30,000 messages and one fault of each kind")
    add("--messages", type=at_least(1), default=1_000_000, help="confirm at least this many (default: %(default)s)")
    add("--faults", type=at_least(0), default=50, help="how many faults (default: %(default)s)")
    add("--seed", type=int, default=1, help="decides the faults' order, victims and lengths (default: %(default)s)")
    add("--rate", type=at_least(100), default=4000, help="most messages sent a second (default: %(default)s)")
    add("--only", choices=[kind.value for kind in Kind], help="inflict only this kind of fault")
    add("--ack-first", action="store_true", help="ack before handling, which loses messages and must fail the check")
    add("--handler-ms", type=at_least(0), default=0, help="how long a handler takes (default: %(default)s)")
    add("--port", type=at_least(1), help="use the running broker on this loopback port, and hit only the clients")
    add("--patience", type=at_least(1), default=60, help="seconds until a message counts as lost (default: 60)")
    add("--time-limit", type=at_least(1), help="seconds until the run fails (default: grows with --messages)")
    add("--keep", action="store_true", help="keep the ledgers and logs of a run that passes too")
    if parser.parse_args().quick:
        parser.set_defaults(messages=30_000, faults=len(Kind), rate=1000, time_limit=480)
    settings = parser.parse_args()
    settings.time_limit = settings.time_limit or max(1800, 3 * settings.messages // settings.rate)
    if settings.port and settings.only and Kind(settings.only) not in schedule.CLIENT_FAULTS:
        parser.error(f"--only {settings.only} needs the soak's own cluster: leave out --port")
    return settings


def main() -> int:
    settings = parse_arguments()
    if settings.check_arguments:
        return 0
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    mix = [Kind(settings.only)] if settings.only else schedule.CLIENT_FAULTS if settings.port else schedule.ALL_FAULTS
    faults = schedule.plan(settings.seed, settings.faults, settings.messages, mix)
    settings.results.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=f"seed-{settings.seed}-", dir=settings.results))
    print(f"Seed {settings.seed}. Ledgers and logs go to {folder}, and stay there if the run fails.", flush=True)
    with ExitStack() as stack:
        cluster = None if settings.port else stack.enter_context(Cluster(folder / "cluster"))
        Soak(settings, folder, cluster).run(faults)
    status = checker.report(folder)
    if status == 0 and not settings.keep:
        shutil.rmtree(folder)
    return status


if __name__ == "__main__":
    sys.exit(main())
