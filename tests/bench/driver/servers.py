"""The broker and database of a run."""

import os
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from .model import BenchError

ROOT = Path(__file__).resolve().parents[3]


@dataclass(frozen=True)
class Endpoint:
    """Where a client connects. A `cacert` means TLS."""

    port: int
    host: str = "127.0.0.1"
    user: str = "guest"
    password: str = "guest"
    vhost: str = "/"
    cacert: str = ""

    @property
    def dsn(self) -> str:
        user, password, vhost = (quote(part, safe="") for part in (self.user, self.password, self.vhost))
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"amqp-consoomer://{user}:{password}@{host}:{self.port}/{vhost}"


def script(name: str, *arguments: str) -> str:
    done = subprocess.run([ROOT / "scripts" / name, *arguments], stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        raise BenchError(f"scripts/{name} failed")
    return done.stdout.strip()


def parse_broker(text: str) -> tuple[Endpoint, Endpoint | None]:
    """The plain and TLS endpoints of --broker. Only a node of scripts/broker is known to have the second."""
    if text.isdecimal():
        # rabbitmq-c matches names alone, not addresses, against a certificate.
        return Endpoint(int(text)), Endpoint(int(text) + 1, "localhost", cacert=script("certificates") + "/ca.pem")
    try:
        url = urlsplit(text)
        if url.scheme == "amqp" and url.hostname and "@" not in url.path + url.query + url.fragment:
            user, password = (unquote("guest" if part is None else part) for part in (url.username, url.password))
            return Endpoint(url.port or 5672, url.hostname, user, password, unquote(url.path[1:]) or "/"), None
    except ValueError:
        pass  # its text could quote the password
    raise BenchError("--broker takes the port of a node of scripts/broker, or amqp://user:password@host:port/vhost")


class Servers(ExitStack):
    """Starts a server when it is first needed, unless one was given, and removes on exit those that it started."""

    def __init__(self, broker: str | None) -> None:
        super().__init__()
        self._endpoints = parse_broker(broker) if broker else None
        self._spare: Endpoint | None = None
        self._database = os.environ.get("CONSOOMER_TEST_POSTGRES", "")

    @property
    def offers_tls(self) -> bool:
        return self._endpoints is None or self._endpoints[1] is not None

    def broker(self, tls: bool) -> Endpoint:
        if self._endpoints is None:
            port = script("broker", "start")
            self.callback(script, "broker", "remove", port)
            self._endpoints = parse_broker(port)
        endpoint = self._endpoints[tls]
        assert endpoint, "TLS cases are left out for this broker"
        return endpoint

    def spare_broker(self) -> Endpoint:
        """A node to make sick, which is never one that was given."""
        if self._spare is None:
            port = script("broker", "start")
            self.callback(script, "broker", "remove", port)
            self._spare = Endpoint(int(port))
        return self._spare

    def database(self) -> str:
        if not self._database:
            self._database = script("postgres", "start")
            self.callback(script, "postgres", "stop", str(urlsplit(self._database).port))
        return self._database
