"""One run of one client: prepare, measure, and check that every message arrived."""

import json
import math
import os
import socket
import subprocess
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from .faults import prepared
from .model import BenchError, Case, Client, Figures, Job, derive, key_of
from .servers import ROOT, Endpoint, Servers


def expect(what: str, found: float, wanted: int) -> None:
    if found != wanted:
        raise BenchError(f"{what}: {found:,.0f} instead of {wanted:,}")


def check_tally(job: Job, tally: Figures) -> None:
    expect("messages that arrived", tally["messages"], job.count)
    expect("bytes that arrived", tally["bytes"], job.count * job.size)
    expect("sum of the messages' numbers", tally["numbers"], job.count * (job.count - 1) // 2)


def environment(job: Job, endpoint: Endpoint, exchange: str, database: str = "") -> dict[str, str]:
    fields = asdict(job) | asdict(endpoint) | {"dsn": endpoint.dsn, "exchange": exchange, "database": database}
    return {**os.environ, "BENCH_JOB": json.dumps(fields)}


def last_report(command: str, status: int, output: str) -> Figures:
    # A wrapper may print lines of its own.
    reports = [line for line in output.splitlines() if line.startswith("{")]
    if status != 0 or not reports:
        raise BenchError(f"'{command}' ended with status {status}. {output}".strip())
    figures: Figures = json.loads(reports[-1])
    return figures


def by_address(endpoint: Endpoint) -> Endpoint:
    """For bench_async, whose resolver knows no real names."""
    return replace(endpoint, host=str(socket.getaddrinfo(endpoint.host, None)[0][4][0]))


@dataclass(frozen=True)
class Runner:
    programs: Path
    outside: Mapping[str, Path]  # the programs of the peers and of the last release, by client name
    servers: Servers
    timeout: float
    wrapper: Sequence[str] = ()

    def run(self, case: Case, client: Client) -> Figures:
        try:
            if client.role == "tick":
                raw = self._through_fault(client)
            else:
                raw = self._on_stand_in(client) if case.stand_in else self._on_broker(client, case.tls)
            return derive(client.job, raw)
        except (BenchError, OSError, subprocess.TimeoutExpired, json.JSONDecodeError) as error:
            raise BenchError(f"{key_of(case, client)}: {error}") from error
        except KeyError as error:
            raise BenchError(f"{key_of(case, client)}: its report lacks {error}") from error

    def at_half_load(self, case: Case) -> Case:
        """Gives all the clients of a latency case half the rate at which the slowest can both send and handle."""
        if case.clients[0].role != "latency":
            return case
        rate = math.ceil(min(self.run(case, client)["rate"] for client in case.clients) / 2)
        return replace(case, clients=tuple(replace(each, job=replace(each.job, rate=rate)) for each in case.clients))

    def broker_version(self) -> str:
        version = self._call("plain", "version", environment(Job(0), self.servers.broker(tls=False), ""))
        return "{major:.0f}.{minor:.0f}.{patch:.0f}".format_map(version)

    def _on_broker(self, client: Client, tls: bool) -> Figures:
        job, exchange = client.job, f"consoomer-bench-{uuid.uuid4().hex[:8]}"
        database = self.servers.database() if client.needs_database else ""
        helper = environment(replace(job, window=1000, threads=1, bare=False), self.servers.broker(tls=False), exchange)
        broker = self.servers.broker(tls)
        measured = environment(job, by_address(broker) if client.program == "async" else broker, exchange, database)
        self._call("plain", "declare", helper)
        try:
            if client.needs_backlog:
                self._call("plain", "publish", helper)
            raw = self._measure(client, measured)
        finally:
            left = self._call("plain", "clean-up", helper)["left"]
        expect("messages in the queues afterwards", left, job.count if client.leaves_backlog else 0)
        if client.reports_tally:
            check_tally(job, raw)
        return raw

    def _through_fault(self, client: Client) -> Figures:
        job, exchange = client.job, f"consoomer-bench-{uuid.uuid4().hex[:8]}"
        broker = self.servers.spare_broker() if client.needs_spare_broker else self.servers.broker(tls=False)
        helper = environment(job, broker, exchange)
        self._call("plain", "declare", helper)
        try:
            with (prepared(client.fault, by_address(broker), job.pause_ms / 1000) as (endpoint, inflict),
                  subprocess.Popen([*self.wrapper, *self._command(client.program, client.role)], text=True,
                                   env=environment(job, endpoint, exchange), stdin=subprocess.PIPE,
                                   stdout=subprocess.PIPE) as program):
                try:
                    assert program.stdout
                    program.stdout.readline()  # its timer has ticked
                    inflict()
                    output, _ = program.communicate(timeout=self.timeout)
                finally:
                    program.kill()
        finally:
            self._call("plain", "clean-up", helper)
        return last_report(f"{client.program} {client.role}", program.returncode, output)

    def _on_stand_in(self, client: Client) -> Figures:
        job, exchange = client.job, "consoomer-bench"
        with subprocess.Popen(self._command("stand_in", "serve"), env=environment(job, Endpoint(0), exchange),
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as stand_in:
            try:
                assert stand_in.stdout
                if not (port := stand_in.stdout.readline()):
                    raise BenchError("the stand-in broker did not start")
                raw = self._measure(client, environment(job, Endpoint(int(port)), exchange))
            finally:
                try:
                    output, _ = stand_in.communicate(timeout=10)
                finally:
                    stand_in.kill()
        if stand_in.returncode != 0:
            raise BenchError("the stand-in broker failed")
        counted: Figures = json.loads(output)
        check_tally(job, counted if client.leaves_backlog else raw)
        expect("acks at the stand-in broker", counted["acked"], 0 if client.leaves_backlog else job.count)
        return raw | {"stand_in_cpu_seconds": counted["cpu_seconds"]}

    def _measure(self, client: Client, env: dict[str, str]) -> Figures:
        return self._call(client.name if client.program == "peer" else client.program, client.role, env, self.wrapper)

    def _command(self, program: str, role: str) -> list[str]:
        if program in self.outside:
            return [str(self.outside[program]), role]
        if program == "symfony":
            return ["php", str(ROOT / "tests/bench/symfony.php"), role]
        return [str(self.programs / f"bench_{program}"), role]

    def _call(self, program: str, role: str, env: dict[str, str], wrapper: Sequence[str] = ()) -> Figures:
        done = subprocess.run([*wrapper, *self._command(program, role)], env=env, stdin=subprocess.DEVNULL,
                              stdout=subprocess.PIPE, text=True, timeout=self.timeout, check=False)
        return last_report(f"{program} {role}", done.returncode, done.stdout)
