"""Which Triton servers an address stands for."""

import asyncio
import socket
from typing import NamedTuple
from urllib.parse import SplitResult, urlsplit

from feedsift.errors import FeedsiftError
from feedsift.settings import without_secrets


class Endpoint(NamedTuple):
    """One server: the address as the user gave it, and the `host:port` to connect to."""

    url: SplitResult
    target: str


def parse_address(address: str) -> SplitResult:
    address = without_secrets(address.strip())
    url = urlsplit(address if "://" in address else f"http://{address}")
    if url.scheme not in ("http", "https", "grpc", "grpcs"):
        raise FeedsiftError(f"Triton's address must be http(s):// or grpc(s)://: {url.geturl()}")
    return url


async def resolve(url: SplitResult, seconds: float) -> set[Endpoint] | None:
    """One endpoint for each IP address of a gRPC host, or None if its name cannot be looked up.

    gRPC itself looks a name up again only when a connection breaks, and so would never find a
    replica that was added. An HTTP client looks it up for each new connection.
    """
    if url.scheme.startswith("http"):
        return {Endpoint(url, url.netloc)}
    try:
        async with asyncio.timeout(seconds):
            found = await asyncio.get_running_loop().getaddrinfo(
                url.hostname, url.port or 443, type=socket.SOCK_STREAM
            )
    except (OSError, ValueError):
        return None
    addresses = {(str(address[0]), int(address[1])) for *_, address in found}
    return {
        Endpoint(url, f"[{ip}]:{port}" if ":" in ip else f"{ip}:{port}") for ip, port in addresses
    }
