"""Which clients run, how often and in what order."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from .model import BenchError, Case, Client, key_of


def select(cases: Sequence[Case], patterns: Sequence[str], scale: float) -> list[Case]:
    """The clients whose case, or "case/client", matches a pattern; all if there is none."""

    def matches(case: Case, client: Client, pattern: str) -> bool:
        return fnmatchcase(key_of(case, client) if "/" in pattern else case.name, pattern)

    for pattern in patterns:
        if not any(matches(case, client, pattern) for case in cases for client in case.clients):
            raise BenchError(f"no case matches '{pattern}'; --list shows them")
    chosen = []
    for case in cases:
        clients = [client for client in case.clients if any(matches(case, client, p) for p in patterns or ["*"])]
        if clients:
            chosen.append(replace(case, clients=tuple(client.scaled(scale) for client in clients)))
    return chosen


def run_rounds(plan: Sequence[tuple[Case, int]], run: Callable[[int, Case, Client], None], rng: random.Random,
               now: Callable[[], float], deadline: float) -> None:
    """Runs each case for its number of rounds, shuffling the cases of a round and the clients of a case.

    A case's clients stay together, so that they meet the same conditions. After the first round, a case that would
    end past the deadline is left out whole.
    """
    took: dict[str, float] = {}
    for round_number in range(1, max(rounds for _, rounds in plan) + 1):
        due = [case for case, rounds in plan if round_number <= rounds]
        for case in rng.sample(due, len(due)):
            start = now()
            if case.name in took and start + took[case.name] > deadline:
                continue
            for client in rng.sample(case.clients, len(case.clients)):
                run(round_number, case, client)
            took[case.name] = now() - start
