"""Reads nested JSON that may have any shape."""

from typing import Any


def get_path(value: Any, *path: str | int) -> Any:
    """`value[a][b]...`, or None if any step is missing or of the wrong type."""
    for step in path:
        try:
            value = value[step]
        except (KeyError, IndexError, TypeError):
            return None
    return value


def get_list(value: Any, *path: str | int) -> list[Any]:
    """The list at this path, or an empty one if there is no list."""
    found = get_path(value, *path)
    return found if isinstance(found, list) else []


def is_true(value: object) -> bool:
    """Whether this is true as JSON, a database or a spreadsheet writes it."""
    return value is not None and str(value).lower() in ("true", "t", "yes", "y", "1", "1.0")
