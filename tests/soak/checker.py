"""Judges a soak from the files that it left in one folder: python3 checker.py FOLDER

producer-N.ledger  a line for each confirmed message: number, time of the confirm, due time or 0
consumer-N.ledger  a line for each handled message: number, time, 0
run.json           what only the driver saw: start and end of the traffic, faults, peak memory, trouble

Times are microseconds of the monotonic clock.
"""

import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

LINE_BYTES = 64
HANG_SECONDS = 60


def entries(ledger: Path) -> Iterator[tuple[int, int, int]]:
    with ledger.open("rb") as lines:
        for line in lines:
            if line.endswith(b"\n"):
                number, time, due = line.split()
                yield int(number), int(time), int(due)


def ledgers(folder: Path, role: str) -> list[Path]:
    return sorted(folder.glob(f"{role}-*.ledger"))


def numbers(folder: Path, role: str) -> set[int]:
    return {number for ledger in ledgers(folder, role) for number, _, _ in entries(ledger)}


def longest_gap(times: list[int], start: int, end: int) -> float:
    """The longest time in seconds, between start and end, in which nothing happened."""
    marks = [start, *sorted(time for time in times if start < time < end), end]
    return max(later - earlier for earlier, later in zip(marks, marks[1:])) / 1e6


@dataclass
class Verdict:
    confirmed: int
    delayed: int
    delivered: int
    duplicated: int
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
            "delivered": self.delivered,
            "lost": len(self.lost),
            "duplicated": self.duplicated,
            "early": len(self.early),
            "longest stall": f"{stall:.1f} s ({stalled})",
            "peak memory": ", ".join(f"{role} {kib / 1024:.1f} MiB" for role, kib in self.peak_kib.items()),
        }
        outcome = [f"FAILED: {failure}" for failure in self.failures()] or ["PASSED"]
        return "\n".join([f"{name:15}{value}" for name, value in rows.items()] + outcome)


def judge(folder: Path) -> Verdict:
    run = json.loads((folder / "run.json").read_text())
    due_times: dict[int, int] = {}
    delivered: set[int] = set()
    early: set[int] = set()
    deliveries = 0
    # A stall is counted for each process, or a healthy one would hide its hung neighbour.
    stalls: dict[str, float] = {}

    for ledger in ledgers(folder, "producer"):
        times = []
        for number, time, due in entries(ledger):
            due_times[number] = due
            times.append(time)
        stalls[ledger.stem] = longest_gap(times, run["start"], run["end"])

    for ledger in ledgers(folder, "consumer"):
        times = []
        for number, time, _ in entries(ledger):
            delivered.add(number)
            times.append(time)
            if time < due_times.get(number, 0):
                early.add(number)
        deliveries += len(times)
        stalls[ledger.stem] = longest_gap(times, run["start"], run["end"])

    return Verdict(
        confirmed=len(due_times),
        delayed=sum(due > 0 for due in due_times.values()),
        delivered=len(delivered),
        duplicated=deliveries - len(delivered),
        lost=sorted(due_times.keys() - delivered),
        early=sorted(early),
        strangers=sorted(delivered - due_times.keys()),
        stalls=stalls,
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
