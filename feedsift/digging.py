"""Reads nested JSON that may have any shape."""

from typing import Any


def at(value: Any, *path: str | int) -> Any:
    """None where the path leads nowhere."""
    for step in path:
        try:
            value = value[step]
        except (KeyError, IndexError, TypeError):
            return None
    return value


def list_at(value: Any, *path: str | int) -> list[Any]:
    found = at(value, *path)
    return found if isinstance(found, list) else []
