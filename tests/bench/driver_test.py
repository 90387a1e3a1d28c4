"""The driver's logic: a wrong verdict or a missed loss would pass unseen in a real run."""

import math
import random
import unittest
from collections import Counter
from xml.etree import ElementTree

from driver.cases import CASES, DOCUMENTED, with_peers
from driver.chart import BAR_LENGTH, chart
from driver.model import BenchError, Case, Client, Job, key_of, number
from driver.pages import BEGIN, END, ROWS, headline_table, results_table, with_figures
from driver.results import Results, estimate
from driver.runner import check_tally
from driver.schedule import imprecise_clients, run_rounds, select
from driver.servers import Endpoint, parse_broker
from driver.tables import results_tables
from driver.targets import TARGETS, targets_table


def rates(**by_client: list[float]) -> Results:
    return Results({f"consume/{name}": {index: {"rate": rate} for index, rate in enumerate(values)}
                    for name, values in by_client.items()})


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


class Ratios(unittest.TestCase):
    def test_rounds_are_paired_so_that_a_drifting_machine_cancels_out(self) -> None:
        speeds = [100, 300, 50, 200, 120, 80]
        results = rates(ours=[1.5 * speed for speed in speeds] + [1], plain=speeds)
        self.assertEqual(str(results.ratio("consume/ours", "consume/plain", "rate")), "1.50 (1.50–1.50)")

    def test_five_rounds_give_no_interval_and_a_wild_round_hardly_counts(self) -> None:
        self.assertEqual(str(estimate([2] * 5)), "2.00")
        self.assertFalse(estimate([2] * 5).is_precise(0.5))
        self.assertEqual(str(estimate([2] * 11 + [200])), "2.00 (2.00–2.00)")

    def test_the_interval_holds_the_true_ratio_nineteen_times_in_twenty(self) -> None:
        rng = random.Random(1)
        for rounds in (6, 12, 25):
            found = [estimate([1.1 * rng.lognormvariate(0, 0.2) for _ in range(rounds)]) for _ in range(1000)]
            self.assertAlmostEqual(sum(ratio.low < 1.1 < ratio.high for ratio in found), 957, delta=25)


class Schedule(unittest.TestCase):
    def test_patterns_choose_cases_and_clients(self) -> None:
        chosen = select([with_peers(case, ["x"]) for case in CASES], ["latency", "consume/ours*", "*/x"], 1)
        self.assertEqual([key_of(case, client) for case in chosen for client in case.clients],
                         ["consume/ours", "consume/ours-batch", "consume/x", "publish/x",
                          "latency/ours", "latency/released", "latency/plain", "latency/x"])
        with self.assertRaises(BenchError):
            select(CASES, ["publish", "comsume"], 1)

    def test_rounds_are_shuffled_and_a_deadline_drops_only_whole_later_ones(self) -> None:
        def schedule(deadline: float) -> list[str]:
            ran: list[str] = []

            def run(_: int, case: Case, client: Client) -> None:
                ran.append(key_of(case, client))

            run_rounds(select(CASES, ["publish/ours", "publish/plain"], 1),
                       lambda index, case: case.clients if index <= 20 else (), run, random.Random(1),
                       lambda: len(ran), deadline)
            return ran

        for deadline, rounds in ((math.inf, 20), (7, 3), (0, 1)):
            self.assertEqual(Counter(schedule(deadline)), {"publish/plain": rounds, "publish/ours": rounds})
        self.assertEqual(len(set(schedule(math.inf)[::2])), 2)

    def test_only_a_comparison_whose_noise_hides_its_gap_is_repeated(self) -> None:
        case = select(CASES, ["consume/ours", "consume/plain", "consume/symfony", "consume/released"], 1)[0]

        def due(results: Results) -> list[str]:
            return [client.name for client in imprecise_clients(results, case, 0.03)]

        steady, noisy, far = [100] * 6, [90, 110] * 3, [9, 11] * 3
        self.assertEqual(due(rates(ours=steady, released=steady, plain=noisy, symfony=far)), ["ours", "plain"])
        self.assertEqual(due(rates(ours=steady, released=steady, plain=steady, symfony=far)), [])
        self.assertEqual(len(due(Results())), 4)


class Report(unittest.TestCase):
    def test_every_target_names_clients_that_exist(self) -> None:
        keys = {key_of(case, client) for case in CASES for client in case.clients}
        for target in TARGETS:
            self.assertLessEqual({f"{target.case}/{name}" for name in (target.client, target.against) if name}, keys)

    def test_the_default_run_has_every_row_of_the_docs(self) -> None:
        keys = {key_of(case, client) for case in select(CASES, DOCUMENTED, 1) for client in case.clients}
        self.assertLessEqual({f"{row.case}/{row.client}" for row in ROWS}, keys)

    def test_a_target_is_judged_only_when_measured_and_outside_the_noise(self) -> None:
        for ours, verdict in (([150, 160], "met"), ([120, 130], "**missed**"), ([135, 160], "within the noise")):
            self.assertIn(f"| {verdict} ", targets_table(rates(ours=ours * 3, plain=[100] * 6)))
        self.assertEqual(targets_table(rates(ours=[150])), "")

    def test_every_table_divides_ours_by_the_other_library(self) -> None:
        cases = [with_peers(case, ["x"]) for case in CASES]
        results = rates(ours=[300, 100, 200], plain=[150, 50, 100], x=[75, 25, 50], worker=[150, 50, 100])
        self.assertRegex(results_tables(results, cases), r"ours ÷ plain +\| 100 \(50\.0–150\) +\| 2\.00")
        self.assertRegex(headline_table(results, ["x"]), r"acks: rate +\| 2\.00 ×.*\| 4\.00 ×")
        table = results_table(results, cases, ["x"]).replace("&nbsp;", " ")
        self.assertRegex(table, r"\| 200 +\| 100<br>× 2\.00 +\| +\| 50\.0<br>× 4\.00")
        self.assertRegex(table, r"Worker.*\| 100<br>× 0\.50")

    def test_bars_are_proportional(self) -> None:
        picture = ElementTree.fromstring(chart(rates(ours=[200], plain=[100]), CASES))
        widths = [float(rect.attrib["width"]) for rect in picture.findall("{*}rect")[1:]]
        self.assertEqual(widths, [BAR_LENGTH, BAR_LENGTH / 2])

    def test_numbers_keep_three_digits(self) -> None:
        self.assertEqual([number(value) for value in (21_149, 999.7, 5.8, 0.451, 0)],
                         ["21,100", "1,000", "5.80", "0.451", "0"])

    def test_new_figures_keep_the_rest_of_the_page(self) -> None:
        self.assertEqual(with_figures(f"a{BEGIN}old{END}b", "new"), f"a{BEGIN}\n\nnew\n\n{END}b")
        with self.assertRaises(BenchError):
            with_figures(f"a{BEGIN}", "new")
