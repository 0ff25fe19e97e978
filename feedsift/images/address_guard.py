"""Which network addresses a stranger's URL may lead to."""

import re
import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import ada_url
import aiohttp
from yarl import URL

from feedsift.errors import UnusableImage

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Special-purpose ranges that `is_global` accepts in some Python versions, and Azure's host agent.
_SPECIAL = [
    ip_network(block)
    for block in ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32", "2001::/23", "3fff::/20")
]


def is_public(address: str) -> bool:
    """Whether anyone on the internet could reach this IP address.

    An IPv6 address that carries an IPv4 address is judged by the IPv4 address.
    """
    try:
        ip: IPv4Address | IPv6Address = ip_address(address)
    except ValueError:
        return False
    if isinstance(ip, IPv6Address):
        carried = ip.ipv4_mapped or ip.sixtofour
        if ip in _NAT64:
            carried = IPv4Address(int(ip) & 0xFFFF_FFFF)
        if carried is None and ip not in _GLOBAL_UNICAST:
            return False
        ip = carried or ip
    return ip.is_global and not ip.is_multicast and not any(ip in block for block in _SPECIAL)


class NotPublic(OSError):
    TEXT = "not a public address"


def open_public_socket(target: aiohttp.AddrInfoType) -> socket.socket:
    """aiohttp's socket factory. Raises `NotPublic` for any other address.

    It is given the address after the DNS lookup, so a name cannot change after the check.
    """
    family, kind, protocol, _, address = target
    if not is_public(str(address[0])):
        raise NotPublic(NotPublic.TEXT)
    return socket.socket(family, kind, protocol)


def parse_url(address: str, base: URL | None = None) -> URL:
    """Parses an image's URL, or a redirect from `base`, by the rules that browsers follow.

    Only http and https are allowed. Raises `ValueError` if it is no URL at all.
    """
    # A header's bytes that are not UTF-8 have become lone surrogates, and are sent on as they were.
    escaped = re.sub("[\udc80-\udcff]", lambda byte: f"%{ord(byte[0]) & 0xFF:02X}", address)
    url = ada_url.URL(escaped, str(base) if base else None)
    if url.protocol not in ("http:", "https:"):
        raise UnusableImage("blocked")
    # Escapes stay as they are, since a signature may cover them.
    return URL(url.href.partition("#")[0], encoded=True)
