"""A producer or consumer process, with its ledger and its own relays to the nodes."""

import re
import subprocess
from pathlib import Path

from checker import HANG_SECONDS, LINE_BYTES
from relay import LOOPBACK, Relay


class Trouble(Exception):
    """The run cannot go on, and has failed."""


class Client:
    def __init__(self, name: str, folder: Path, program: Path, ports: list[int], dsn_tail: str, *rest: str) -> None:
        self.name = name
        self.relays = [Relay(port) for port in ports]
        self.peak_kib = 0
        self._ledger = folder / f"{name}.ledger"
        self._log = folder / f"{name}.log"
        self._ledger.touch()
        hosts = ",".join(f"{LOOPBACK}:{relay.port}" for relay in self.relays)
        self._command = [str(program), f"amqp-consoomer://{hosts}/%2f/{dsn_tail}", str(self._ledger), *rest]
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=log, stderr=log)

    def recorded(self) -> int:
        return self._ledger.stat().st_size // LINE_BYTES

    def watch(self) -> None:
        """Notes its peak memory, and raises Trouble if it has ended by itself."""
        if self._process is None:
            return
        if self._process.poll() is not None:
            raise self._ended(self._process.returncode)
        # Unlike ru_maxrss, this does not count the driver's own memory from before the exec.
        if peak := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self._process.pid}/status").read_text()):
            self.peak_kib = max(self.peak_kib, int(peak[1]))

    def finish(self) -> None:
        """Ends its input, which asks it to complete its work and exit."""
        self.watch()
        assert self._process is not None
        try:
            self._process.communicate(timeout=HANG_SECONDS)
        except subprocess.TimeoutExpired:
            raise Trouble(f"{self.name} hung: it had not ended {HANG_SECONDS} s after it was asked to") from None
        status, self._process = self._process.returncode, None
        if status != 0:
            raise self._ended(status)

    def kill(self) -> None:
        if self._process is not None:
            with self._process:
                self._process.kill()
            self._process = None

    def _ended(self, status: int) -> Trouble:
        last_lines = self._log.read_text(errors="replace").splitlines()[-3:]
        return Trouble("\n  ".join([f"{self.name} ended with status {status}", *last_lines]))
