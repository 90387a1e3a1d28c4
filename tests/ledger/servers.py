"""The database and the broker of a ledger run, which the project's scripts start."""

import os
import sqlite3
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import urlsplit

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True, timeout=400).strip()


class Database:
    """A server of its own, or an SQLite file in folder."""

    def __init__(self, kind: str, folder: Path, cleanup: ExitStack) -> None:
        self._kind, self._file = kind, folder / "ledger.db"
        self._script = SCRIPTS / ("postgres" if kind == "postgresql" else "mysql")
        self.dsn = f"sqlite://{self._file}" if kind == "sqlite" else output_of(self._script, "start")
        self._port = str(urlsplit(self.dsn).port)
        if kind != "sqlite":
            cleanup.callback(output_of, self._script, "stop", self._port)

    def query(self, statement: str) -> str:
        """The one value that it selects, if any."""
        if self._kind == "postgresql":
            return output_of("psql", "-XqAt", self.dsn, "-c", statement)
        if self._kind == "mysql":
            return output_of("mariadb", "--no-defaults", "-BN", "-h127.0.0.1", f"-P{self._port}", "-uconsoomer",
                             "-pconsoomer", "consoomer", "-e", statement)
        with closing(sqlite3.connect(self._file, timeout=30, isolation_level=None)) as connection:
            return "".join(str(row[0]) for row in connection.execute(statement))

    def count(self, rows: str) -> int:
        return int(self.query(f"SELECT count(*) FROM {rows}"))

    def kill_and_start(self) -> None:
        output_of(self._script, "kill", self._port)
        output_of(self._script, "start", self._port)


class Broker:
    """A node of its own, or the one that all tests share."""

    def __init__(self, shared: bool, cleanup: ExitStack) -> None:
        self._port = os.environ["CONSOOMER_TEST_BROKER_PORT"] if shared else output_of(SCRIPTS / "broker", "start")
        if not shared:
            cleanup.callback(output_of, SCRIPTS / "broker", "remove", self._port)
        name = f"ledger-{os.urandom(6).hex()}"
        self.dsn = f"amqp-consoomer://guest:guest@127.0.0.1:{self._port}/%2f/{name}?queue={name}"

    def kill_and_start(self) -> None:
        output_of(SCRIPTS / "broker", "kill", self._port)
        output_of(SCRIPTS / "broker", "start", self._port)
