"""A TCP relay between two loopback ports whose connections can be reset or silenced."""

import socket
import struct
import threading
from contextlib import suppress

LOOPBACK = "127.0.0.1"


class Link:
    """One relayed connection. Once silent it swallows everything for good, the other side's close included."""

    def __init__(self, client: socket.socket, server: socket.socket, silent: bool) -> None:
        self.silent = silent
        self._ends = (client, server)
        for end in self._ends:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def run(self) -> None:
        client, server = self._ends
        with client, server:
            back = threading.Thread(target=self._copy, args=(server, client), daemon=True)
            back.start()
            self._copy(client, server)
            back.join()

    def cut(self) -> None:
        self.silent = True
        for end in self._ends:
            with suppress(OSError):
                # With no lingering, the close in run() sends a reset and drops what is in flight.
                end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                end.shutdown(socket.SHUT_RDWR)

    def _copy(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(65536):
                if not self.silent:
                    sink.sendall(data)
        if not self.silent:
            with suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)


class Relay:
    """Its threads and sockets end with the process."""

    def __init__(self, target_port: int) -> None:
        self._target_port = target_port
        self._listener = socket.create_server((LOOPBACK, 0))
        self._lock = threading.Lock()
        self._links: set[Link] = set()
        self._silent = False
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self) -> None:
        with self._lock:
            for link in self._links:
                link.cut()

    def silence(self) -> None:
        """Silences the open connections, and new ones until resume()."""
        with self._lock:
            self._silent = True
            for link in self._links:
                link.silent = True

    def resume(self) -> None:
        with self._lock:
            self._silent = False

    def _accept(self) -> None:
        while True:
            client, _ = self._listener.accept()
            threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        try:
            server = socket.create_connection((LOOPBACK, self._target_port))
        except OSError:
            client.close()
            return
        with self._lock:
            link = Link(client, server, self._silent)
            self._links.add(link)
        link.run()
        with self._lock:
            self._links.remove(link)
