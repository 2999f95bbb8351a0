"""Orders over MLLP, each sent when the last is acknowledged, beside the `hl7` library's server.

We read the order, join it and sync it to disk before answering. The peer as it comes only parses
and answers, so it is also timed with an insert into SQLite, synced as ours is.
"""

import asyncio
import sqlite3
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

from hl7.mllp import start_hl7_server

from tests.benchmarks.figure import Figure
from tests.benchmarks.turns import medians
from tests.support.hl7 import order
from tests.support.mllp import codes, connect, framed, read_frames
from tests.support.servers import free_port
from tests.support.stack import Service, Stack

MESSAGES = 250
_OBSERVATION = "OBX|1|CWE|8251-1^Service comment^LN||HX^Solitary nodule, left lobe^L||||||O\r"

_numbers = count()


def _orders(times_larger: int) -> list[bytes]:
    """An order with a few observations, or with as many as make it that much larger."""
    small = order() + 6 * _OBSERVATION
    notes = (6 + (times_larger - 1) * len(small) // len(_OBSERVATION)) * _OBSERVATION
    names = (f"N{next(_numbers):06}" for _ in range(MESSAGES))
    return [framed(order(name, placer=name, patient=name) + notes) for name in names]


def _per_second(port: int, times_larger: int) -> float:
    messages = _orders(times_larger)
    with connect(port) as connection:
        started = time.perf_counter()
        for message in messages:
            connection.sendall(message)
            assert codes(read_frames(connection, 1)) == ["AA"]
        return len(messages) / (time.perf_counter() - started)


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        stack = Stack(folder)
        peers = {"hl7 library, storing nothing": [], "hl7 library + SQLite": [folder / "peer.db"]}
        ports = {"ours": stack.settings["ingest__hl7_port"]}
        try:
            stack.start("ingest")
            for peer, store in peers.items():
                port = ports[peer] = free_port()
                command = [sys.executable, "-m", __name__, port, *store]
                stack.services.append(Service(command, folder / "peer.log", [port]).start())
            for times_larger in (1, 10):
                rate = medians(
                    {who: partial(_per_second, ports[who], times_larger) for who in ports}
                )
                title = f"HL7 orders of {len(_orders(times_larger)[0]) / 1000:.1f} kB, acknowledged"
                for peer in peers:
                    yield Figure(title, rate["ours"], "messages/s", peer, rate[peer])
        finally:
            stack.close()


async def _peer(port: str, database: str = "") -> None:
    store = sqlite3.connect(database, isolation_level=None)
    store.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;"
        " CREATE TABLE orders (number TEXT PRIMARY KEY, patient TEXT, specimen TEXT)"
    )

    async def converse(reader, writer):
        with suppress(asyncio.IncompleteReadError):
            while True:
                message = await reader.readmessage()
                if database:
                    row = [message[field] for field in ("ORC.F2", "PID.F3", "SPM.F2")]
                    store.execute("INSERT INTO orders VALUES (?, ?, ?)", row)
                writer.writemessage(message.create_ack())
                await writer.drain()

    server = await start_hl7_server(converse, "127.0.0.1", int(port), encoding="utf-8")
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_peer(*sys.argv[1:]))
