"""A SASL login in front of a broker, since neither local broker can be given users."""

import asyncio
import struct
from collections.abc import Callable
from typing import NamedTuple

HANDSHAKE, API_VERSIONS, AUTHENTICATE = 17, 18, 36
AUTHENTICATION_FAILED = 58


class Login(NamedTuple):
    mechanism: str
    # Is given the client's whole request.
    accepts: Callable[[bytes], bool]
    answer: bytes = b""


def plain_login(user, password):
    return Login(
        "PLAIN", lambda sent: sent.rstrip(b"\0").endswith(f"\0{user}\0{password}".encode())
    )


async def admit(reader, writer, far_reader, far_writer, login):
    """Answers the client until it has logged in. Before that it may only ask for versions."""
    try:
        while True:
            request = await _frame(reader)
            key, version = struct.unpack(">hh", request[:4])
            if key == API_VERSIONS:
                _send(far_writer, request)
                _send(writer, await _frame(far_reader))
            elif key == HANDSHAKE:
                name = login.mechanism.encode()
                _send(writer, request[4:8] + struct.pack(">hih", 0, 1, len(name)) + name)
            elif key == AUTHENTICATE:
                right, answer = login.accepts(request), login.answer
                error = struct.pack(">h", 0 if right else AUTHENTICATION_FAILED)
                plain = error + struct.pack(">hi", -1, len(answer)) + answer + bytes(8 * version)
                flexible = b"\0" + error + bytes([0, len(answer) + 1]) + answer + bytes(8) + b"\0"
                _send(writer, request[4:8] + (flexible if version >= 2 else plain))
                if not right:
                    # kafka-python drops an answer that arrives together with the connection's end.
                    await asyncio.sleep(0.5)
                return right
            else:
                return False
    except (EOFError, OSError):
        return False


async def _frame(reader):
    return await reader.readexactly(int.from_bytes(await reader.readexactly(4)))


def _send(writer, body):
    writer.write(len(body).to_bytes(4) + body)
