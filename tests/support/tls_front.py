"""usage: tls_front.py CERTIFICATE TARGET_PORT

Speaks TLS with CERTIFICATE.pem and CERTIFICATE.key on a free loopback port, and passes the plain bytes to TARGET_PORT.
Prints its port, then each server name that a client asks for.
"""

import asyncio
import contextlib
import ssl
import sys


async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError), contextlib.closing(sink):
        while data := await source.read(65536):
            sink.write(data)
            await sink.drain()


async def main(certificate: str, target_port: int) -> None:
    async def serve(client_in: asyncio.StreamReader, client_out: asyncio.StreamWriter) -> None:
        target_in, target_out = await asyncio.open_connection("127.0.0.1", target_port)
        await asyncio.gather(copy(client_in, target_out), copy(target_in, client_out))

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(f"{certificate}.pem", f"{certificate}.key")
    context.sni_callback = lambda _socket, name, _context: print("server name", name, flush=True)
    server = await asyncio.start_server(serve, "127.0.0.1", 0, ssl=context)
    print(server.sockets[0].getsockname()[1], "is the port", flush=True)
    await server.serve_forever()


asyncio.run(main(sys.argv[1], int(sys.argv[2])))
