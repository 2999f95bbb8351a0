"""Copies connections between loopback ports and socket files: `relay.py FROM=TO...`.

A socket file can be reached from any network namespace, so two relays join two loopbacks.
"""

import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path


def address(end):
    return (socket.AF_INET, ("127.0.0.1", int(end))) if end.isdigit() else (socket.AF_UNIX, end)


def pour(source, sink):
    with suppress(OSError):
        if sink.family == socket.AF_INET:
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(2**18):
            sink.sendall(data)
            if source.family == socket.AF_INET:  # spares dcmtk the wait for a delayed ACK
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def join(caller, end):
    family, where = address(end)
    with suppress(OSError), caller, socket.socket(family) as callee:
        callee.connect(where)
        threading.Thread(target=pour, args=(caller, callee)).start()
        pour(callee, caller)


def relay(start, end):
    family, where = address(start)
    if family == socket.AF_UNIX:
        Path(where).unlink(missing_ok=True)
    listener = socket.create_server(where, family=family)
    while True:
        threading.Thread(target=join, args=(listener.accept()[0], end)).start()


if __name__ == "__main__":
    for route in sys.argv[1:]:
        threading.Thread(target=relay, args=route.split("=")).start()
