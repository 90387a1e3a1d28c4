"""Three RabbitMQ nodes from scripts/broker. A node goes by its AMQP port."""

import os
import re
import subprocess
import time
from pathlib import Path

from client import Trouble

SCRIPT = Path(__file__).resolve().parents[2] / "scripts" / "broker"
SETTLE_SECONDS = 120
# What a delay queue was handing on when a leader died waits this long, and up to as long again. The default is 180 s.
ADVANCED_CONFIG = "[{rabbit, [{dead_letter_worker_publisher_confirm_timeout, 5000}]}]."


class Cluster:
    """The nodes run inside a with block. Their data and logs stay in folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self.ports: list[int] = []

    def __enter__(self) -> "Cluster":
        self._folder.mkdir()
        self.ports = [int(port) for port in self._script("cluster").split()]
        return self

    def __exit__(self, *_: object) -> None:
        self._script("kill", *self.ports)

    def kill(self, node: int) -> None:
        self._script("kill", node)

    def restart(self, node: int) -> None:
        self._script("start", node)

    def set_alarm(self, node: int, raised: bool) -> None:
        self._script("ctl", node, "set_vm_memory_high_watermark", "0.000001" if raised else "0.4")

    def leader(self, queue: str) -> int:
        """Waits until the queue has a leader, and an up-to-date member on every node."""
        self._script("settle", self.ports[0])
        deadline = time.monotonic() + SETTLE_SECONDS
        while time.monotonic() < deadline:
            listing = self._script("ctl", self.ports[0], "list_queues", "name", "leader", "online")
            row = next((line for line in listing.splitlines() if line.startswith(f"{queue}\t")), "")
            nodes = [int(port) for port in re.findall(r"rabbit(\d+)@", row)]
            if len(nodes) == 1 + len(self.ports):
                return nodes[0]
        raise Trouble(f"the queue {queue} did not have all its members within {SETTLE_SECONDS} s")

    def _script(self, *arguments: str | int) -> str:
        command = [str(SCRIPT), *map(str, arguments)]
        environment = os.environ | {"TMPDIR": str(self._folder), "RABBIT_ADVANCED": ADVANCED_CONFIG}
        return subprocess.check_output(command, env=environment, stdin=subprocess.DEVNULL, text=True, timeout=400)
