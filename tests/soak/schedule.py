"""Which faults happen, in what order, to whom and for how long: all from one seed."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import cycle, islice


class Kind(Enum):
    KILL_LEADER = "kill-leader"
    KILL_CONSUMER = "kill-consumer"
    CUT = "cut"
    SILENCE = "silence"
    ALARM = "alarm"
    KILL_FOLLOWER = "kill-follower"


# A node takes long to start again, so the faults that need none come twice as often.
CLIENT_FAULTS = (Kind.KILL_CONSUMER, Kind.CUT, Kind.SILENCE)
ALL_FAULTS = (*Kind, *CLIENT_FAULTS)


@dataclass(frozen=True)
class Fault:
    kind: Kind
    after_messages: int
    seconds: float
    draw: int

    def victim(self, candidates: int) -> int:
        return self.draw % candidates


def plan(seed: int, faults: int, messages: int, mix: Sequence[Kind]) -> list[Fault]:
    """The kinds keep the proportions of mix, so that even a short run has each. One fault falls in each equal part
    of the messages but the last, which shows the recovery."""
    dice = random.Random(seed)
    kinds = list(islice(cycle(mix), faults))
    dice.shuffle(kinds)
    part = messages / (faults + 1)
    return [
        Fault(kind, 1 + int((index + dice.random()) * part), dice.uniform(0.5, 4), dice.randrange(1 << 30))
        for index, kind in enumerate(kinds)
    ]
