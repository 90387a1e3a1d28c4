"""The faults that a timer is to keep ticking through."""

import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from .model import Fault
from .servers import Endpoint, script


@contextmanager
def prepared(fault: Fault, broker: Endpoint, seconds: float) -> Iterator[tuple[Endpoint, Callable[[], None]]]:
    """Gives where the client connects, and what to do while it runs."""

    def wait() -> None:
        time.sleep(seconds)

    def during(*steps: tuple[str, ...]) -> Callable[[], None]:
        def run() -> None:
            for verb, *arguments in steps:
                wait()
                script("broker", verb, str(broker.port), *arguments)
            wait()

        return run

    if fault == "silent-port":
        with socket.create_server(("127.0.0.1", 0)) as listener:
            yield Endpoint(listener.getsockname()[1]), wait
    elif fault == "stuck-lookup":  # the program's own resolver never answers for this name
        yield replace(broker, host="stuck.invalid"), wait
    elif fault == "alarm":
        watermark = ("ctl", "set_vm_memory_high_watermark")
        yield broker, during((*watermark, "absolute", "1"), (*watermark, "0.4"))
    elif fault == "restart":
        yield broker, during(("kill",), ("start",))
    else:
        yield broker, wait
