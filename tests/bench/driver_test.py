"""The driver's logic: a wrong verdict or a missed loss would pass unseen in a real run."""

import math
import random
import unittest
from collections import Counter
from xml.etree import ElementTree

from driver.cases import CASES, HANDLING
from driver.chart import BAR_LENGTH, chart
from driver.model import BenchError, Case, Client, Job, Results, key_of, number
from driver.runner import check_tally
from driver.schedule import run_rounds, select
from driver.servers import Endpoint, parse_broker
from driver.tables import fill_regions, page_regions, results_tables, targets_table
from driver.targets import TARGETS


def rates(**by_client: list[float]) -> Results:
    return Results({f"consume/{name}": [{"rate": rate} for rate in values] for name, values in by_client.items()})


class Checks(unittest.TestCase):
    def test_a_lost_doubled_or_cut_message_fails_the_run(self) -> None:
        whole = {"messages": 4.0, "bytes": 1024.0, "numbers": 6.0}
        check_tally(Job(4), whole)
        for name, value in whole.items():
            with self.subTest(name), self.assertRaises(BenchError):
                check_tally(Job(4), whole | {name: value - 1})

    def test_a_broker_url_is_decoded_and_a_wrong_one_is_never_quoted(self) -> None:
        self.assertEqual(parse_broker("amqp://u:p%40ss@h:1/%2f"), (Endpoint(1, "h", "u", "p@ss", "/"), None))
        for url in ("amqp://u:secret/x@h", "amqp://u:1/secret@h", "http://u:secret@h"):
            with self.subTest(url), self.assertRaises(BenchError) as raised:
                parse_broker(url)
            self.assertNotIn("secret", str(raised.exception))


class Schedule(unittest.TestCase):
    def test_patterns_choose_cases_and_clients(self) -> None:
        chosen = select(CASES, ["publish", "consume/ours*"], 1)
        self.assertEqual([key_of(case, client) for case in chosen for client in case.clients],
                         ["consume/ours", "consume/ours-batch", "publish/pipelined", "publish/ours"])
        with self.assertRaises(BenchError):
            select(CASES, ["publish", "comsume"], 1)

    def test_rounds_are_shuffled_and_a_deadline_drops_only_whole_later_ones(self) -> None:
        def schedule(deadline: float) -> list[str]:
            ran: list[str] = []

            def run(_: int, case: Case, client: Client) -> None:
                ran.append(key_of(case, client))

            run_rounds([(select(CASES, ["publish"], 1)[0], 20)], run, random.Random(1), lambda: len(ran), deadline)
            return ran

        for deadline, rounds in ((math.inf, 20), (7, 3), (0, 1)):
            self.assertEqual(Counter(schedule(deadline)), {"publish/pipelined": rounds, "publish/ours": rounds})
        self.assertEqual(len(set(schedule(math.inf)[::2])), 2)


class Report(unittest.TestCase):
    def test_every_target_names_clients_that_exist(self) -> None:
        keys = {key_of(case, client) for case in CASES for client in case.clients}
        for target in TARGETS:
            self.assertLessEqual({f"{target.case}/{name}" for name in (target.client, target.against) if name}, keys)

    def test_targets_are_judged_on_medians_and_only_when_measured(self) -> None:
        self.assertRegex(targets_table(rates(ours=[1, 150, 151], textbook=[100])), r"1\.40 × \| 1\.50 × +\| met")
        self.assertRegex(targets_table(rates(ours=[129, 130, 900], textbook=[100])), r"1\.30 × +\| \*\*missed")
        self.assertEqual(targets_table(rates(ours=[150])), "")

    def test_a_table_has_median_range_and_ratio(self) -> None:
        cases = select(CASES, ["consume/ours", "consume/textbook"], 1)
        self.assertRegex(results_tables(rates(ours=[300, 100, 200], textbook=[100]), cases), r"200 \(100–300\) \| 2\.00")

    def test_bars_are_proportional(self) -> None:
        picture = ElementTree.fromstring(chart(rates(ours=[200], textbook=[100]), CASES))
        widths = [float(rect.attrib["width"]) for rect in picture.findall("{*}rect")[1:]]
        self.assertEqual(widths, [BAR_LENGTH / 2, BAR_LENGTH])

    def test_numbers_keep_three_digits(self) -> None:
        self.assertEqual([number(value) for value in (21_149, 999.7, 5.8, 0.451, 0)],
                         ["21,100", "1,000", "5.80", "0.451", "0"])

    def test_the_handling_cases_fill_their_own_region_and_no_other(self) -> None:
        results = rates(ours=[150], textbook=[100])
        results.add("handling-batches/single", {"rate": 200})
        results.add("handling-batches/batches", {"rate": 9000})
        alone = page_regions(results, select(CASES, [HANDLING], 1), "Measured")
        self.assertEqual(list(alone), ["handling"])
        self.assertRegex(alone["handling"], r"50\.0 × \| 45\.0 × +\| \*\*missed")
        self.assertNotIn("textbook", alone["handling"])
        whole = page_regions(results, CASES, "Measured")
        self.assertEqual(whole["handling"], alone["handling"])
        self.assertNotIn("Batches of 100", whole["targets"] + whole["results"])

    def test_filling_a_region_keeps_the_rest_of_the_page(self) -> None:
        page = fill_regions("a<!-- bench:x -->old<!-- /bench:x -->b", {"x": r"new \1"})
        self.assertEqual(page, "a<!-- bench:x -->\n\nnew \\1\n\n<!-- /bench:x -->b")
        with self.assertRaises(BenchError):
            fill_regions(page, {"y": ""})
