"""Judges a soak from the files that it left in one folder: python3 checker.py FOLDER

producer-*.ledger  a line for each confirmed message: number, time of the confirm, due time or 0
consumer-*.ledger  a line for each handled message: number, time, 0
retries.ledger     the same for each message that the worker sent round again
run.json           what only the driver saw: start and end of the traffic, faults, peak memory, trouble

Times are microseconds of the monotonic clock. The ledgers are streamed, and a message takes about four bytes of memory.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

LINE_BYTES = 64
HANG_SECONDS = 60
# A number's state is one byte of these bits, in a block of consecutive numbers.
CONFIRMED, HANDLED, BLOCK = 1, 2, 4096


class Ledger:
    """One process's file, read a piece at a time while it may still grow."""

    def __init__(self, path: Path, start: int, end: int) -> None:
        self._path = path
        self._offset = 0
        self._latest, self._end, self._gap = start, end, 0
        self.name = path.stem
        self.count = 0

    def new_entries(self) -> Iterator[tuple[int, int, int]]:
        with self._path.open("rb") as lines:
            lines.seek(self._offset)
            for line in lines:
                if not line.endswith(b"\n"):
                    return
                number, time, due = map(int, line.split())
                self._offset += len(line)
                self.count += 1
                if self._latest < time < self._end:
                    self._gap = max(self._gap, time - self._latest)
                    self._latest = time
                yield number, time, due

    def longest_stall(self) -> float:
        """The longest time in seconds, between start and end, in which the process recorded nothing."""
        return max(self._gap, self._end - self._latest) / 1e6


class Audit:
    """What became of each number. The producers must have ended, and the consumers may still run."""

    def __init__(self, folder: Path, start: int = 0, end: int = 0) -> None:
        self.producers, self.consumers = (
            [Ledger(path, start, end) for path in sorted(folder.glob(f"{role}-*.ledger"))]
            for role in ("producer", "consumer")
        )
        self._states: defaultdict[int, bytearray] = defaultdict(lambda: bytearray(BLOCK))
        self.due_times: dict[int, int] = {}
        self.early: set[int] = set()
        for ledger in self.producers:
            for number, _, due in ledger.new_entries():
                self._states[number // BLOCK][number % BLOCK] = CONFIRMED
                if due:
                    self.due_times[number] = due

    def read_consumers(self) -> int:
        """Reads what is new, and returns the deliveries so far."""
        for ledger in self.consumers:
            for number, time, _ in ledger.new_entries():
                self._states[number // BLOCK][number % BLOCK] |= HANDLED
                if time < self.due_times.get(number, 0):
                    self.early.add(number)
        return sum(ledger.count for ledger in self.consumers)

    def count(self, state: int) -> int:
        return sum(block.count(state) for block in self._states.values())

    def numbers(self, state: int) -> list[int]:
        return [index * BLOCK + offset for index, block in sorted(self._states.items()) if state in block
                for offset, found in enumerate(block) if found == state]


@dataclass
class Verdict:
    confirmed: int
    delayed: int
    delivered: int
    duplicated: int
    retried: int
    shares: dict[str, int]
    lost: list[int]
    early: list[int]
    strangers: list[int]
    stalls: dict[str, float]
    seconds: float
    faults: dict[str, int]
    peak_kib: dict[str, int]
    trouble: list[str]

    def failures(self) -> list[str]:
        found = list(self.trouble)
        if self.confirmed == 0:
            found.append("no message was confirmed")
        for what, which in (("lost", self.lost), ("early", self.early), ("damaged or never confirmed", self.strangers)):
            if which:
                found.append(f"{len(which)} {what}, for instance {', '.join(map(str, which[:5]))}")
        found += [f"{name} hung for {stall:.1f} s" for name, stall in self.stalls.items() if stall > HANG_SECONDS]
        return found

    def __str__(self) -> str:
        stall, stalled = max(((stall, name) for name, stall in self.stalls.items()), default=(0.0, "nobody"))
        kinds = ", ".join(f"{count} {kind}" for kind, count in sorted(self.faults.items()))
        rows = {
            "traffic": f"{self.seconds:.0f} s",
            "faults": f"{sum(self.faults.values())} ({kinds})",
            "confirmed": f"{self.confirmed} ({self.delayed} delayed)",
            "  sent by": self._shares_of("producer-"),
            "delivered": f"{self.delivered} ({self.retried} retried by the worker)",
            "  handled by": self._shares_of("consumer-"),
            "lost": len(self.lost),
            "duplicated": self.duplicated,
            "early": len(self.early),
            "longest stall": f"{stall:.1f} s ({stalled})",
            "peak memory": ", ".join(f"{role} {kib / 1024:.1f} MiB" for role, kib in self.peak_kib.items()),
        }
        outcome = [f"FAILED: {failure}" for failure in self.failures()] or ["PASSED"]
        return "\n".join([f"{name:15}{value}" for name, value in rows.items()] + outcome)

    def _shares_of(self, role: str) -> str:
        return ", ".join(f"{name.removeprefix(role)} {n}" for name, n in self.shares.items() if name.startswith(role))


def judge(folder: Path) -> Verdict:
    run = json.loads((folder / "run.json").read_text())
    audit = Audit(folder, run["start"], run["end"])
    deliveries = audit.read_consumers()
    lost, strangers, both = audit.numbers(CONFIRMED), audit.numbers(HANDLED), audit.count(CONFIRMED | HANDLED)
    ledgers = audit.producers + audit.consumers
    retries = folder / "retries.ledger"
    return Verdict(
        confirmed=both + len(lost),
        delayed=len(audit.due_times),
        delivered=both + len(strangers),
        duplicated=deliveries - both - len(strangers),
        retried=retries.stat().st_size // LINE_BYTES if retries.exists() else 0,
        shares={ledger.name: ledger.count for ledger in ledgers},
        lost=lost,
        early=sorted(audit.early),
        strangers=strangers,
        # A stall is counted for each process, or a healthy one would hide its hung neighbour.
        stalls={ledger.name: ledger.longest_stall() for ledger in ledgers},
        seconds=(run["end"] - run["start"]) / 1e6,
        faults=run["faults"],
        peak_kib=run["peak_kib"],
        trouble=run["trouble"],
    )


def report(folder: Path) -> int:
    """Prints the verdict and returns the exit status."""
    verdict = judge(folder)
    print(verdict)
    return 1 if verdict.failures() else 0


if __name__ == "__main__":
    sys.exit(report(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
