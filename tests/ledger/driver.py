"""Moves transfers through an outbox, two relays and an inbox, while the producers, relays, consumers, broker and
database are killed at random. Every committed transfer must be applied exactly once, and no other."""

import argparse
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from itertools import count, cycle, islice
from pathlib import Path

from servers import Broker, Database, output_of

# The first five are one of each kind. Servers take long to start again, so they come less often.
VICTIMS = ("relay", "consumer", "producer", "database", "broker",
           "relay", "consumer", "producer", "relay", "consumer", "producer", "database")
PATIENCE_SECONDS = 240
IDS_OF_A_PRODUCER = 10**9


class Failure(Exception):
    """Its text says what went wrong."""


class Actor:
    """A process, with its output in a file."""

    def __init__(self, command: list[str | Path], log: Path, cleanup: ExitStack) -> None:
        self._log, self._grants = log, 0
        with log.open("w") as output:
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=output, bufsize=0)
        cleanup.callback(self.kill)

    def output(self) -> str:
        return self._log.read_text(errors="replace")

    def is_active_relay(self) -> bool:
        text = self.output()
        return text.rfind("active:") > text.rfind("standing by:")

    def grant(self, transfers: int) -> None:
        assert self.process.stdin
        self.process.stdin.write(f"{transfers}\n".encode())
        self._grants += 1

    def is_idle(self) -> bool:
        return self.output().count("granted transfers done") == self._grants

    def finish(self) -> None:
        self.process.communicate(timeout=3600)
        if self.process.returncode != 0:
            raise Failure(f"{self._log.stem} failed:\n{self.output()[-2000:]}")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        assert self.process.stdin
        self.process.stdin.close()


class Ledger:
    def __init__(self, arguments: argparse.Namespace, cleanup: ExitStack) -> None:
        self._programs, self._cleanup = arguments.programs, cleanup
        self._folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="consoomer-ledger-")))
        self._numbers = count(1)
        self.database = Database(arguments.database, self._folder, cleanup)
        self.broker = Broker(arguments.shared_broker, cleanup)
        self.takeovers: list[float] = []
        output_of(self._programs / "consoomer", "setup", self.database.dsn, "--outbox", "--inbox")
        output_of(self._programs / "consoomer", "setup", self.broker.dsn)
        self.database.query("CREATE TABLE transfers (id BIGINT PRIMARY KEY, cents BIGINT NOT NULL)")
        for table in ("applied", "repeats"):  # with no key, so that only the inbox keeps a repeat out
            self.database.query(f"CREATE TABLE {table} (id BIGINT NOT NULL, cents BIGINT NOT NULL)")
        self.actors = {role: [self.start(role), self.start(role)] for role in ("producer", "relay", "consumer")}

    def start(self, role: str) -> Actor:
        number, actor, database = next(self._numbers), self._programs / "ledger_actor", self.database.dsn
        commands: dict[str, list[str | Path]] = {
            "producer": [actor, "produce", database, str(number * IDS_OF_A_PRODUCER)],
            "relay": [self._programs / "consoomer", "relay", database, self.broker.dsn],
            "consumer": [actor, "consume", database, self.broker.dsn],
            "drain": [actor, "drain", database, self.broker.dsn],
        }
        return Actor(commands[role], self._folder / f"{role}-{number}.log", self._cleanup)

    def wait_until(self, what: str, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            for role in self.actors:
                for actor in self.actors[role]:
                    if actor.process.poll() not in (None, 0, -signal.SIGKILL):
                        raise Failure(f"a {role} ended by itself:\n{actor.output()[-2000:]}")
            if time.monotonic() > deadline:
                raise Failure(f"gave up waiting until {what}")
            time.sleep(0.05)

    def kill_in_traffic(self, victim: str, transfers: int, dice: random.Random) -> None:
        relays = self.actors["relay"]
        self.wait_until("one relay is active and one stands by", lambda: sorted(
            relay.is_active_relay() for relay in relays if "standing by:" in relay.output() or relay.is_active_relay()
        ) == [False, True])
        applied = self.database.count("applied")
        for producer in self.actors["producer"]:
            producer.grant(max(1, transfers // 2))
        self.wait_until("transfers are applied", lambda: self.database.count("applied") > applied)
        time.sleep(dice.uniform(0, min(0.5, transfers / 4000)))
        if victim in ("database", "broker"):
            (self.database if victim == "database" else self.broker).kill_and_start()
            return
        index = int(relays[1].is_active_relay()) if victim == "relay" else dice.randrange(2)
        self.actors[victim][index].kill()
        if victim == "relay":
            killed = time.monotonic()
            self.wait_until("the standby has taken over", relays[1 - index].is_active_relay)
            self.takeovers.append(time.monotonic() - killed)
        self.actors[victim][index] = self.start(victim)

    def finish(self, transfers: int) -> None:
        """Makes up for the transfers that kills have cost, and lets every message and repeat arrive."""
        for producer in self.actors["producer"]:
            producer.finish()
        while (missing := transfers - self.database.count("transfers")) > 0:
            producers = [self.start("producer"), self.start("producer")]
            for producer, share in zip(producers, (missing // 2, missing - missing // 2)):
                producer.grant(share)
            for producer in producers:
                producer.finish()
        self.wait_until("the outbox is empty", lambda: self.database.count("consoomer_outbox") == 0)
        for actor in self.actors["relay"] + self.actors["consumer"]:
            actor.kill()
        self.start("drain").finish()

    def faults(self) -> dict[str, int]:
        rows = self.database.count
        return {
            "lost": rows("(SELECT id, cents FROM transfers EXCEPT SELECT id, cents FROM applied) AS lost"),
            "applied twice": rows("(SELECT id FROM applied GROUP BY id HAVING count(*) > 1) AS twice"),
            "applied and never committed":
                rows("(SELECT id, cents FROM applied EXCEPT SELECT id, cents FROM transfers) AS uncommitted"),
            "set aside": rows("consoomer_outbox_failed"),
        }


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/ledger", description=__doc__, allow_abbrev=False)
    option = parser.add_argument
    option("--programs", type=Path, required=True, help=argparse.SUPPRESS)
    option("--database", choices=("postgresql", "mysql", "sqlite"), default="postgresql")
    option("--transfers", type=int, default=100_000, metavar="N", help="committed ones (default: %(default)s)")
    option("--kills", type=int, default=100, metavar="N", help="default: %(default)s")
    option("--seed", type=int, default=random.randrange(10**6), metavar="N", help="repeats the order of the kills")
    option("--shared-broker", action="store_true", help="use CONSOOMER_TEST_BROKER_PORT, and never kill the broker")
    arguments = parser.parse_args()
    if not 0 <= arguments.kills < arguments.transfers // 2:
        parser.error("--kills must be from 0 to less than half of --transfers")
    return arguments


def run(arguments: argparse.Namespace, cleanup: ExitStack) -> bool:
    print(f"seed {arguments.seed}", flush=True)
    dice, began = random.Random(arguments.seed), time.monotonic()
    spared = {"broker": arguments.shared_broker, "database": arguments.database == "sqlite"}
    victims = list(islice(cycle(victim for victim in VICTIMS if not spared.get(victim)), arguments.kills))
    dice.shuffle(victims)
    ledger = Ledger(arguments, cleanup)
    for done, victim in enumerate(victims):
        # What killed producers have left undone is spread over the later rounds.
        ledger.wait_until("the producers are idle", lambda: all(actor.is_idle() for actor in ledger.actors["producer"]))
        share = (arguments.transfers - ledger.database.count("transfers")) // (len(victims) - done + 1)
        ledger.kill_in_traffic(victim, share, dice)
        print(f"{time.monotonic() - began:.0f} s: kill {done + 1} of {len(victims)}, {victim}", flush=True)
    ledger.finish(arguments.transfers)

    rows, faults = ledger.database.count, ledger.faults()
    print("kills:", ", ".join(f"{kills} × {victim}" for victim, kills in Counter(victims).most_common()))
    print(f"committed: {rows('transfers')}\napplied: {rows('applied')}\nrepeats that the inbox skipped: {rows('repeats')}")
    print("\n".join(f"{fault}: {number}" for fault, number in faults.items()))
    if ledger.takeovers:
        print(f"a standby took over after {min(ledger.takeovers):.1f} to {max(ledger.takeovers):.1f} s")
    return not any(faults.values())


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are removed
    try:
        with ExitStack() as cleanup:
            return 0 if run(arguments, cleanup) else 1
    except (Failure, subprocess.SubprocessError) as error:
        print(f"scripts/ledger: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
