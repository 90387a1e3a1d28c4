"""The checker on small made-up ledgers, and the schedule."""

import json
import tempfile
import unittest
from collections.abc import Sequence
from pathlib import Path

import checker
import schedule

SECOND = 1_000_000
Entries = Sequence[tuple[int, int, int]]


def judge(sent: Entries, *handled: Entries, end: int = 10, trouble: Sequence[str] = ()) -> checker.Verdict:
    """Entries are number, time and due time, in seconds. Each of handled is one consumer's ledger."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = {"producer-1": sent} | {f"consumer-{index}": ledger for index, ledger in enumerate(handled, 1)}
        for stem, ledger in files.items():
            lines = (f"{number} {time * SECOND} {due * SECOND}\n" for number, time, due in ledger)
            (folder / f"{stem}.ledger").write_text("".join(lines))
        run = {"start": 0, "end": end * SECOND, "faults": {}, "peak_kib": {}, "trouble": trouble}
        (folder / "run.json").write_text(json.dumps(run))
        return checker.judge(folder)


class Checker(unittest.TestCase):
    def test_duplicates_are_counted_and_pass(self) -> None:
        verdict = judge([(1, 1, 0), (2, 1, 5)], [(1, 2, 0), (2, 5, 0)], [(1, 3, 0)])
        self.assertEqual((verdict.confirmed, verdict.delayed, verdict.delivered, verdict.duplicated), (2, 1, 2, 1))
        self.assertEqual(verdict.failures(), [])

    def test_a_duplicate_does_not_make_up_for_a_loss(self) -> None:
        verdict = judge([(1, 1, 0), (2, 1, 0)], [(1, 2, 0), (1, 3, 0)])
        self.assertEqual(verdict.failures(), ["1 lost, for instance 2"])

    def test_one_early_copy_fails(self) -> None:
        verdict = judge([(7, 1, 5)], [(7, 6, 0)], [(7, 4, 0)])
        self.assertEqual(verdict.failures(), ["1 early, for instance 7"])

    def test_a_number_that_nobody_sent_fails(self) -> None:
        verdict = judge([(1, 1, 0)], [(1, 2, 0), (0, 2, 0)])
        self.assertEqual(verdict.failures(), ["1 damaged or never confirmed, for instance 0"])

    def test_a_consumer_that_goes_quiet_is_a_hang_although_the_other_does_its_work(self) -> None:
        busy = [(number, number, 0) for number in range(1, 100)]
        self.assertEqual(judge(busy, busy, [(1, 1, 0)], end=100).failures(), ["consumer-2 hung for 99.0 s"])

    def test_a_growing_ledger_is_read_once_and_only_in_whole_lines(self) -> None:
        with tempfile.TemporaryDirectory() as name:
            (Path(name) / "producer-1.ledger").write_text("1 1 0\n2000000000000 1 0\n")
            growing = Path(name) / "consumer-1.ledger"
            growing.write_text("1 2 0\n20000")
            audit = checker.Audit(Path(name))
            self.assertEqual((audit.read_consumers(), audit.numbers(checker.CONFIRMED)), (1, [2 * 10**12]))
            growing.write_text("1 2 0\n2000000000000 3 0\n")
            self.assertEqual((audit.read_consumers(), audit.numbers(checker.CONFIRMED)), (2, []))

    def test_an_empty_run_and_the_drivers_trouble_fail(self) -> None:
        self.assertEqual(judge([], [], trouble=["crash"]).failures(), ["crash", "no message was confirmed"])


class Schedule(unittest.TestCase):
    def test_the_seed_decides_the_plan(self) -> None:
        first, again, other = (schedule.plan(seed, 50, 10**6, schedule.ALL_FAULTS) for seed in (1, 1, 2))
        self.assertEqual(first, again)
        self.assertNotEqual(first, other)

    def test_a_short_plan_has_each_kind_within_the_traffic(self) -> None:
        for seed in range(100):
            faults = schedule.plan(seed, len(schedule.Kind), 1000, schedule.ALL_FAULTS)
            self.assertEqual({fault.kind for fault in faults}, set(schedule.Kind))
            points = [fault.after_messages for fault in faults]
            self.assertEqual(points, sorted(points))
            self.assertTrue(0 < points[0] and points[-1] < 1000)


if __name__ == "__main__":
    unittest.main()
