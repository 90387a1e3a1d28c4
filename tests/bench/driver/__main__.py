"""Runs consoomer and its baselines in shuffled rounds, and prints the medians, ranges and targets as Markdown."""

import argparse
import datetime
import math
import os
import random
import re
import shlex
import signal
import sys
import time
from dataclasses import replace
from pathlib import Path

from .cases import CASES, HANDLING
from .chart import chart
from .model import BenchError, Case, Client, Results, key_of, number
from .runner import Runner
from .schedule import run_rounds, select
from .servers import ROOT, Servers
from .tables import fill_regions, page_regions, results_tables, targets_table
from .targets import TARGET_CASES

TARGET_ROUNDS, OTHER_ROUNDS = 5, 3
BUDGET_SECONDS = 520
SMOKE_SCALE = 0.002

EXAMPLES = """examples:
  scripts/bench consume/ours consume/textbook --rounds 3
  scripts/bench 'stand-in-*' --scale 0.5
  scripts/bench stand-in-consume/ours --rounds 1 --wrap 'perf record -g -o /tmp/perf.data'
"""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__, epilog=EXAMPLES, allow_abbrev=False,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    option = parser.add_argument
    option("patterns", nargs="*", metavar="CASE[/CLIENT]", help="what to run, with * as a wildcard (default: all)")
    option("--list", action="store_true", help="print the cases and their clients")
    option("--rounds", type=int, metavar="N",
           help=f"default: {TARGET_ROUNDS} for a case with a target, else {OTHER_ROUNDS}, within nine minutes")
    option("--scale", type=float, default=1.0, metavar="X", help="multiply the message counts")
    option("--broker", metavar="PORT|URL",
           help="use a running node of scripts/broker, or amqp://user:password@host:port/vhost without the TLS cases")
    option("--wrap", type=shlex.split, default=[], metavar="COMMAND", help="run each measured client under COMMAND")
    option("--programs", type=Path, default=ROOT / "build/bench/bin", metavar="DIR",
           help="use the programs in DIR, and install and build nothing")
    option("--write-docs", action="store_true", help="put the results and the chart into docs/performance.md")
    option("--smoke", action="store_true", help="one round with tiny counts, to check that everything works")
    arguments = parser.parse_intermixed_args()
    if not 0 < arguments.scale <= 100 or (arguments.rounds is not None and arguments.rounds < 1):
        parser.error("--rounds must be at least 1, and --scale above 0 and at most 100")
    if arguments.write_docs and (arguments.patterns not in ([], [HANDLING]) or arguments.smoke or arguments.wrap):
        parser.error(f"--write-docs takes a full run or '{HANDLING}': no other cases, --smoke or --wrap")
    if arguments.smoke:
        arguments.rounds, arguments.scale = 1, SMOKE_SCALE
        arguments.broker = arguments.broker or os.environ.get("CONSOOMER_TEST_BROKER_PORT")
    return arguments


def measure(arguments: argparse.Namespace, cases: list[Case], runner: Runner) -> Results:
    results = Results()

    def run(round_number: int, case: Case, client: Client) -> None:
        start = time.monotonic()
        results.add(key_of(case, client), runner.run(case, client))
        print(f"round {round_number}: {key_of(case, client)}, {time.monotonic() - start:.1f} s", file=sys.stderr)

    plan = [(case, arguments.rounds or (TARGET_ROUNDS if case.name in TARGET_CASES else OTHER_ROUNDS)) for case in cases]
    budget = math.inf if arguments.rounds else BUDGET_SECONDS
    run_rounds(plan, run, random.Random(), time.monotonic, time.monotonic() + budget)
    return results


def describe_run(arguments: argparse.Namespace, runner: Runner, load: float) -> str:
    model = re.search(r"model name\s*:\s*(.*)", Path("/proc/cpuinfo").read_text(encoding="utf-8"))
    where = runner.servers.broker(tls=False).host
    command = shlex.join(["scripts/bench", *arguments.patterns, "--write-docs"])
    command += f" --rounds {arguments.rounds}" if arguments.rounds else ""
    command += f" --scale {arguments.scale:g}" if arguments.scale != 1 else ""
    return (f"Measured on {datetime.date.today()} with `{command}`: {len(os.sched_getaffinity(0))} cores of "
            f"{model[1] if model else os.uname().machine}, RabbitMQ {runner.broker_version()} at {where}, "
            f"and a load average of {number(load)} at the start.")


def report(arguments: argparse.Namespace, servers: Servers) -> None:
    load = os.getloadavg()[0]
    cases = [case for case in select(CASES, arguments.patterns, arguments.scale) if servers.offers_tls or not case.tls]
    if arguments.smoke and not arguments.patterns:  # a second node would take longer than all the rest
        cases = [replace(case, clients=tuple(client for client in case.clients if not client.needs_spare_broker))
                 for case in cases]
    if not cases:
        raise BenchError("the TLS cases need a node of scripts/broker")
    timeout = (3600 if arguments.wrap else 120) * max(1, arguments.scale)
    runner = Runner(arguments.programs, servers, timeout, arguments.wrap)
    results = measure(arguments, cases, runner)
    tables, targets = results_tables(results, cases), targets_table(results)
    print(f"{tables}\n\n### Targets\n\n{targets}" if targets else tables)

    if arguments.write_docs or (arguments.smoke and not arguments.patterns):
        path = ROOT / "docs/performance.md"
        regions = page_regions(results, cases, describe_run(arguments, runner, load))
        page = fill_regions(path.read_text(encoding="utf-8"), regions)
        picture = chart(results, cases)
        if arguments.write_docs:
            path.write_text(page, encoding="utf-8")
            if "summary" in regions:
                path.with_suffix(".svg").write_text(picture, encoding="utf-8")


def main() -> int:
    arguments = parse_arguments()
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)  # so that the servers are removed
    try:
        if arguments.list:
            for case in select(CASES, arguments.patterns, 1):
                print(f"{case.name:<26}{' '.join(client.name for client in case.clients)}")
        else:
            with Servers(arguments.broker) as servers:
                report(arguments, servers)
    except BenchError as error:
        print(f"scripts/bench: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
