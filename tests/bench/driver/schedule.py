"""Which clients run, how often and in what order."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from .model import BenchError, Case, Client, key_of
from .results import Results

FEWEST_ROUNDS = 6  # that give a 95 % interval


def select(cases: Sequence[Case], patterns: Sequence[str], scale: float) -> list[Case]:
    """The clients whose case, or "case/client", matches a pattern."""

    def matches(case: Case, client: Client, pattern: str) -> bool:
        return fnmatchcase(key_of(case, client) if "/" in pattern else case.name, pattern)

    for pattern in patterns:
        if not any(matches(case, client, pattern) for case in cases for client in case.clients):
            raise BenchError(f"no case matches '{pattern}'; --list shows them")
    chosen = []
    for case in cases:
        clients = [client for client in case.clients if any(matches(case, client, p) for p in patterns)]
        if clients:
            chosen.append(replace(case, clients=tuple(client.scaled(scale) for client in clients)))
    return chosen


def imprecise_clients(results: Results, case: Case, precision: float) -> list[Client]:
    """The clients that need another round: both sides of each comparison whose interval is still too wide."""
    needed = {client for client in case.clients if results.rounds(key_of(case, client)) < FEWEST_ROUNDS}
    for pair in filter(None, map(case.comparison, case.clients)):
        for figure in pair[0].main_figures:
            ratio = results.ratio(key_of(case, pair[0]), key_of(case, pair[1]), figure)
            if ratio and not ratio.is_precise(precision):
                needed.update(pair)
    return [client for client in case.clients if client in needed]


def run_rounds(cases: Sequence[Case], due: Callable[[int, Case], Sequence[Client]],
               run: Callable[[int, Case, Client], None], rng: random.Random, now: Callable[[], float],
               deadline: float) -> None:
    """Runs rounds until no client is due, shuffling the cases of a round and the clients of a case.

    A case's clients stay together, so that they meet the same conditions. After the first round, a case that would
    end past the deadline is left out whole.
    """
    took: dict[str, float] = {}
    round_number, busy = 0, True
    while busy:
        round_number, busy = round_number + 1, False
        for case in rng.sample(cases, len(cases)):
            start, clients = now(), due(round_number, case)
            if not clients or (case.name in took and start + took[case.name] > deadline):
                continue
            for client in rng.sample(clients, len(clients)):
                run(round_number, case, client)
            took[case.name], busy = now() - start, True
