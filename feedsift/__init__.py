"""Streaming multimodal moderation. `Client` reads the verdicts that the workers cache."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

# These libraries report usage from import on, so the switches precede every other import.
os.environ.update(
    ORT_DISABLE_TELEMETRY="1",
    OPENVINO_TELEMETRY_OPTOUT="1",
    NNCF_CI="1",
    HF_HUB_DISABLE_TELEMETRY="1",
)

if TYPE_CHECKING:
    from .cache.listing import Page
    from .client import AsyncClient, Client
    from .errors import FeedsiftError, Unavailable
    from .records.verdict import DeletionMarker, Verdict

__all__ = [
    "AsyncClient",
    "Client",
    "DeletionMarker",
    "FeedsiftError",
    "Page",
    "Unavailable",
    "Verdict",
]
_HOMES = {
    "AsyncClient": "client",
    "Client": "client",
    "Page": "cache.listing",
    "FeedsiftError": "errors",
    "Unavailable": "errors",
    "DeletionMarker": "records.verdict",
    "Verdict": "records.verdict",
}


def __getattr__(name: str) -> object:
    """Imports on first use, which keeps the command quick to start."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
