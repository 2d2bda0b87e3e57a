"""A TCP relay that delays each direction of an SSH connection, and records what passes."""

import asyncio
import time
from dataclasses import dataclass, field

from common import sh

ADDRESS = "10.77.0.1"
PORT = 2200


@dataclass
class Direction:
    # When each chunk was sent, with the number of bytes up to its end.
    chunks: list[tuple[float, int]] = field(default_factory=list)
    # The number of sequential one-way trips up to the last chunk that was delivered.
    trips: int = 0


async def forward(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float, own: Direction, opposite: Direction
) -> None:
    def deliver(data: bytes, trips: int) -> None:
        own.trips = trips
        writer.write(data)

    loop = asyncio.get_running_loop()
    while data := await reader.read(1 << 20):
        own.chunks.append((time.monotonic(), len(data) + (own.chunks[-1][1] if own.chunks else 0)))
        loop.call_later(delay, deliver, data, opposite.trips + 1)
    loop.call_later(delay, writer.close)


async def run_with_delay(command: str, host: str, round_trip: float) -> tuple[Direction, Direction]:
    """Runs a command that reaches the host through the relay. Returns the traffic to the host, and from it."""
    to_host = Direction()
    from_host = Direction()
    has_closed = asyncio.Event()

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        host_reader, host_writer = await asyncio.open_connection(host, 22)
        await asyncio.gather(
            forward(reader, host_writer, round_trip / 2, to_host, from_host),
            forward(host_reader, writer, round_trip / 2, from_host, to_host),
            return_exceptions=True,
        )
        has_closed.set()

    async with await asyncio.start_server(relay, ADDRESS, PORT, limit=1 << 22):
        await asyncio.to_thread(sh, command)
        await asyncio.wait_for(has_closed.wait(), 30)
    return to_host, from_host
