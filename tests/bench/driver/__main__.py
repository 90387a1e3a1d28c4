"""Runs consoomer and its baselines in shuffled rounds, and prints their figures, ratios and targets as Markdown."""

import argparse
import datetime
import math
import os
import random
import re
import shlex
import shutil
import signal
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from .cases import CASES, DOCUMENTED, with_peers
from .chart import chart
from .model import BenchError, Case, Client, key_of, number
from .pages import headline_table, results_table, with_figures
from .results import Results
from .runner import Runner
from .schedule import imprecise_clients, run_rounds, select
from .servers import ROOT, Servers
from .tables import results_tables
from .targets import targets_table

SMOKE_SCALE = 0.002
README, PAGE = ROOT / "README.md", ROOT / "docs/performance.md"

EXAMPLES = """examples:
  scripts/bench consume/ours consume/released --minutes 2
  scripts/bench 'stand-in-*' --scale 0.5 --rounds 6
  scripts/bench publish consume latency --peer other=/path/to/program
  scripts/bench stand-in-consume/ours --rounds 1 --wrap 'perf record -g -o /tmp/perf.data'
"""


def program(text: str) -> Path:
    found = shutil.which(os.path.expanduser(text))
    if not found:
        raise argparse.ArgumentTypeError(f"'{text}' is not a program that can be run")
    return Path(found).absolute()


def peer(text: str) -> tuple[str, Path]:
    name, separator, path = text.partition("=")
    if not separator or not re.fullmatch(r"[\w.+-]+", name):
        raise argparse.ArgumentTypeError("it takes NAME=PROGRAM, with letters, digits and . + - _ in the name")
    if name == "stand_in" or any(name in (each.name, each.program) for case in CASES for each in case.clients):
        raise argparse.ArgumentTypeError(f"the benchmark uses the name '{name}' itself; choose another")
    return name, program(path)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__, epilog=EXAMPLES, allow_abbrev=False,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    option = parser.add_argument
    option("patterns", nargs="*", metavar="CASE[/CLIENT]",
           help="what to run, with * as a wildcard (default: what docs/performance.md shows)")
    option("--list", action="store_true", help="print the cases and their clients")
    option("--precision", type=float, default=3, metavar="PERCENT",
           help="repeat until each ratio's interval is within this, or a quarter of the gap it measures (default: 3)")
    option("--minutes", type=float, default=10, metavar="N", help="stop repeating after this long (default: 10)")
    option("--rounds", type=int, metavar="N", help="run exactly N rounds instead; an interval needs 6")
    option("--scale", type=float, default=1.0, metavar="X", help="multiply the message counts")
    option("--peer", type=peer, action="append", default=[], metavar="NAME=PROGRAM",
           help="measure an outside program too; docs/performance.md says what it must do")
    option("--broker", metavar="PORT|URL",
           help="use a running node of scripts/broker, or amqp://user:password@host:port/vhost without the TLS cases")
    option("--wrap", type=shlex.split, default=[], metavar="COMMAND", help="run each measured client under COMMAND")
    option("--programs", type=Path, default=ROOT / "build/release/bin", metavar="DIR",
           help="use the programs in DIR, and install and build nothing")
    option("--release", type=program, metavar="PROGRAM",
           help="with --programs, the client built on the last release, which is otherwise left out")
    option("--write-docs", action="store_true", help="put the results into docs/performance.md and README.md")
    option("--smoke", action="store_true", help="one round of every case with tiny counts, to check that all works")
    arguments = parser.parse_intermixed_args()
    if not 0 < arguments.scale <= 100 or (arguments.rounds is not None and arguments.rounds < 1):
        parser.error("--rounds must be at least 1, and --scale above 0 and at most 100")
    if not (arguments.minutes > 0 and arguments.precision > 0):
        parser.error("--minutes and --precision must be above 0")
    if arguments.write_docs and (arguments.patterns or arguments.smoke or arguments.wrap):
        parser.error("--write-docs takes the default run: no cases, --smoke or --wrap")
    arguments.peers = dict(arguments.peer)
    if len(arguments.peers) < len(arguments.peer):
        parser.error("each --peer needs a name of its own")
    if arguments.smoke:
        arguments.rounds, arguments.scale = 1, SMOKE_SCALE
        arguments.broker = arguments.broker or os.environ.get("CONSOOMER_TEST_BROKER_PORT")
    return arguments


def chosen_cases(arguments: argparse.Namespace) -> list[Case]:
    def is_offered(client: Client) -> bool:
        if client.program == "released":
            return arguments.list or arguments.release is not None
        # A second node would take longer than all the rest of the smoke test.
        return not (client.needs_spare_broker and arguments.smoke and not arguments.patterns)

    offered = [with_peers(replace(case, clients=tuple(filter(is_offered, case.clients))), arguments.peers)
               for case in CASES]
    default = ("*",) if arguments.smoke or arguments.list else DOCUMENTED
    return select(offered, arguments.patterns or default, arguments.scale)


def measure(arguments: argparse.Namespace, cases: list[Case], runner: Runner, deadline: float) -> Results:
    """Prints the results even if a run fails or is interrupted, since they may have taken minutes."""
    results = Results()

    def due(round_number: int, case: Case) -> Sequence[Client]:
        if arguments.rounds:
            return case.clients if round_number <= arguments.rounds else ()
        return imprecise_clients(results, case, arguments.precision / 100)

    def run(round_number: int, case: Case, client: Client) -> None:
        start = time.monotonic()
        results.add(key_of(case, client), round_number, runner.run(case, client))
        print(f"round {round_number}: {key_of(case, client)}, {time.monotonic() - start:.1f} s", file=sys.stderr)

    try:
        run_rounds(cases, due, run, random.Random(), time.monotonic, deadline)
    finally:
        if results.runs:
            print(results_tables(results, cases))
        if targets := targets_table(results, list(arguments.peers)):
            print(f"\n### Targets\n\n{targets}")
    return results


def describe_machine(runner: Runner) -> str:
    model = re.search(r"model name\s*:\s*(.*)", Path("/proc/cpuinfo").read_text(encoding="utf-8"))
    return (f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else os.uname().machine}, with RabbitMQ "
            f"{runner.broker_version()} at {runner.servers.broker(tls=False).host}")


def documents(arguments: argparse.Namespace, cases: list[Case], results: Results, machine: str) -> dict[Path, str]:
    peers = list(arguments.peers)
    command = ["scripts/bench", "--write-docs"]
    command += ["--rounds", str(arguments.rounds)] if arguments.rounds else ["--minutes", f"{arguments.minutes:g}"]
    command += ["--scale", f"{arguments.scale:g}"] if arguments.scale != 1 else []
    command += [f"--peer {name}=PROGRAM" for name in peers]
    rounds = [results.rounds(key) for key in results.runs]
    load = next(case.clients[0].job.rate for case in cases if case.name == "latency")
    page = (f"Measured on {datetime.date.today()} on {machine}, by `{' '.join(command)}`. "
            f"Each client ran {min(rounds)} to {max(rounds)} times. Half load was {number(load)} messages a second."
            f"\n\n{results_table(results, cases, peers)}\n\n"
            "![The rate, CPU and latency of each client](performance.svg)")
    return {PAGE: with_figures(PAGE.read_text(encoding="utf-8"), page),
            PAGE.with_suffix(".svg"): chart(results, cases),
            README: with_figures(README.read_text(encoding="utf-8"), headline_table(results, peers))}


def report(arguments: argparse.Namespace, servers: Servers) -> None:
    deadline = math.inf if arguments.rounds else time.monotonic() + 60 * arguments.minutes
    cases = [case for case in chosen_cases(arguments) if servers.offers_tls or not case.tls]
    if not cases:
        raise BenchError("the TLS cases need a node of scripts/broker")
    timeout = (3600 if arguments.wrap else 120) * max(1, arguments.scale)
    outside = arguments.peers | ({"released": arguments.release} if arguments.release else {})
    runner = Runner(arguments.programs, outside, servers, timeout, arguments.wrap)
    cases = [replace(runner, wrapper=()).at_half_load(case) for case in cases]
    results = measure(arguments, cases, runner, deadline)
    if arguments.write_docs or (arguments.smoke and not arguments.patterns):
        for path, content in documents(arguments, cases, results, describe_machine(runner)).items():
            if arguments.write_docs:
                path.write_text(content, encoding="utf-8")


def main() -> int:
    arguments = parse_arguments()
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)  # so that the servers are removed
    try:
        if arguments.list:
            for case in chosen_cases(arguments):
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
