"""MLLP and HL7 fields the plain way, sharing no code with ours."""

import socket


def framed(content):
    return b"\x0b" + (content.encode() if isinstance(content, str) else content) + b"\x1c\r"


def read_frames(connection, count):
    """Fewer if the connection ends first."""
    received = b""
    while received.count(b"\x1c\r") < count and (more := connection.recv(65536)):
        received += more
    return [each.removeprefix(b"\x0b") for each in received.split(b"\x1c\r")[:-1]]


def connect(port):
    return socket.create_connection(("127.0.0.1", port), timeout=60)


def exchange(port, content):
    with connect(port) as connection:
        connection.sendall(framed(content))
        return read_frames(connection, 1)


def fields(content, name):
    """The first segment of that name, split so that index 1 is field 1. Nothing is unescaped."""
    text = content.decode("latin-1")
    found = next(line for line in text.split("\r") if line.startswith(name)).split(text[3])
    return [*found[:1], *[text[3]] * (name == "MSH"), *found[1:], *[""] * 30]


def codes(answers):
    return [fields(each, "MSA")[1] for each in answers]
