"""The figures of a run, and how far a ratio of two of them can be trusted."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations_with_replacement
from typing import NamedTuple

from .model import Figures


class Spread(NamedTuple):
    median: float
    low: float
    high: float


class Ratio(NamedTuple):
    """An estimate and its 95 % confidence interval, which is unbounded below six rounds."""

    value: float
    low: float
    high: float

    def is_precise(self, precision: float) -> bool:
        """Whether the interval is within ±`precision`, or at most a quarter as wide as the gap that it measures."""
        return self.low > 0 and math.log(self.high / self.low) <= max(2 * precision, abs(math.log(self.value)) / 4)

    def __str__(self) -> str:
        digits = 3 if self.value < 0.1 else 2
        interval = f" ({self.low:.{digits}f}–{self.high:.{digits}f})" if self.low > 0 else ""
        return f"{self.value:.{digits}f}{interval}"


def estimate(ratios: Sequence[float]) -> Ratio:
    """The Hodges-Lehmann estimate and Wilcoxon's interval, in logarithms. Unlike a mean, they survive a wild round."""
    count = len(ratios)
    means = sorted(math.sqrt(first * second) for first, second in combinations_with_replacement(ratios, 2))
    rank = round(len(means) / 2 - 1.96 * math.sqrt(count * (count + 1) * (2 * count + 1) / 24))
    low, high = (means[rank - 1], means[-rank]) if rank > 0 else (0, math.inf)
    return Ratio(statistics.median(means), low, high)


@dataclass
class Results:
    """The figures of each run, by "case/client" and round."""

    runs: dict[str, dict[int, Figures]] = field(default_factory=dict)

    def add(self, key: str, round_number: int, figures: Figures) -> None:
        self.runs.setdefault(key, {})[round_number] = figures

    def rounds(self, key: str) -> int:
        return len(self.runs.get(key, {}))

    def spread(self, key: str, figure: str) -> Spread | None:
        values = self._values(key, figure).values()
        return Spread(statistics.median(values), min(values), max(values)) if values else None

    def ratio(self, key: str, other: str, figure: str) -> Ratio | None:
        """Divides within each round, so that a slow minute of the machine cancels out."""
        values, bases = self._values(key, figure), self._values(other, figure)
        ratios = [value / bases[index] for index, value in values.items() if value > 0 and bases.get(index)]
        return estimate(ratios) if ratios else None

    def _values(self, key: str, figure: str) -> dict[int, float]:
        return {index: run[figure] for index, run in self.runs.get(key, {}).items() if figure in run}
