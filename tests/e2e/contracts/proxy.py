"""A stand-in for a company's proxy, which speaks HTTP CONNECT and SOCKS5 on one port of loopback.

proxy.py HOST PORT relays every connection to that address, and logs what each client asked for.
"""

import asyncio
import contextlib
import sys


async def read_counted(reader: asyncio.StreamReader) -> bytes:
    return await reader.readexactly((await reader.readexactly(1))[0])


async def greet_socks(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> str:
    login = ""
    if 2 in await read_counted(reader):
        writer.write(b"\5\2")
        await reader.readexactly(1)
        login = f"{(await read_counted(reader)).decode()}:{(await read_counted(reader)).decode()}@"
        writer.write(b"\1\0")
    else:
        writer.write(b"\5\0")

    is_name = (await reader.readexactly(4))[3] == 3
    host = (await read_counted(reader)).decode() if is_name else (await reader.readexactly(4)).hex()
    await reader.readexactly(2)
    writer.write(b"\5\0\0\1" + bytes(6))
    return f"socks {login}{host}"


async def greet_http(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> str:
    head = await reader.readuntil(b"\r\n\r\n")
    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
    return f"http {head.split()[1].decode()}"


async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while data := await reader.read(65536):
            writer.write(data)


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    greet = greet_socks if await reader.readexactly(1) == b"\5" else greet_http
    print(await greet(reader, writer), flush=True)
    server_reader, server_writer = await asyncio.open_connection(sys.argv[1], int(sys.argv[2]))
    await asyncio.gather(copy(reader, server_writer), copy(server_reader, writer))


async def main() -> None:
    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    print(f"listening on 127.0.0.1:{server.sockets[0].getsockname()[1]}", file=sys.stderr, flush=True)
    await server.serve_forever()


asyncio.run(main())
