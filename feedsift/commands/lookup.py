"""`feedsift verdict`: finds verdicts, and writes them as a table, JSON Lines or CSV."""

import csv
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Literal

from feedsift.cache.listing import MAX_PAGE, Page
from feedsift.client import Client
from feedsift.errors import FeedsiftError
from feedsift.records.labels import SIX_WAY
from feedsift.records.verdict import Outcome, Verdict

Format = Literal["table", "json", "csv"]
Found = tuple[str, Outcome | None]

_COLUMNS = ("id", "action", "label", "risk", "image", "title", "subreddit", "permalink")
_MORE = ("author", "link", "body", "images", "image_index", "match", "rule")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def by_id(client: Client, ids: list[str], wait: float) -> Iterator[Found]:
    deadline = time.monotonic() + wait
    for post_id, verdict in zip(ids, client.get_many(ids), strict=True):
        yield (
            post_id,
            verdict or (client.wait(post_id, deadline - time.monotonic()) if wait else None),
        )


def paged(fetch: Callable[..., Page], limit: int) -> Iterator[Found]:
    """Goes through the pages until it has `limit` verdicts. A limit of 0 means all."""
    after, left = None, limit or sys.maxsize
    while left:
        page = fetch(limit=min(left, MAX_PAGE), after=after)
        yield from ((verdict.id, verdict) for verdict in page.verdicts)
        after = page.next
        left = left - len(page.verdicts) if after else 0


def parse_moment(text: str | None) -> datetime | None:
    try:
        if text and (ago := re.fullmatch(r"(\d+)([smhd])", text)):
            return datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        moment = datetime.fromisoformat(text) if text else None
        return moment and moment.replace(tzinfo=moment.tzinfo or UTC)
    except (ValueError, OverflowError):
        raise FeedsiftError(
            f"{text} is neither a time like 2027-01-31T12:00 nor an age like 2h"
        ) from None


def write(found: Iterable[Found], style: Format, *, live: bool) -> bool:
    """Prints the verdicts in this style. Returns False if any post was unknown."""
    unknown: list[str] = []

    def noted() -> Iterator[Found]:
        for post_id, verdict in found:
            if verdict is None:
                unknown.append(post_id)
            yield post_id, verdict
            if live:
                sys.stdout.flush()

    if style == "table":
        from .verdict_table import print_lines, print_verdicts

        (print_lines if live else print_verdicts)(noted())
    elif style == "csv":
        table = csv.writer(sys.stdout)
        table.writerow([*_COLUMNS, "decided_at", "model", "reviewed_by", *SIX_WAY, *_MORE])
        table.writerows(map(_as_text, _cells(*pair)) for pair in noted())
    else:
        from feedsift.common.terminal import warn

        sys.stdout.buffer.writelines(v.to_json() + b"\n" for _, v in noted() if v)
        for post_id in unknown:
            warn(f"{post_id}: unknown (not judged yet, expired or deleted)")
    return not unknown


def _cells(post_id: str, verdict: Outcome | None) -> list[object]:
    if not isinstance(verdict, Verdict):
        return [post_id, "deleted" if verdict else "unknown"]
    fields = dict(verdict) | dict(verdict.post)
    details = [verdict.decided_at.isoformat(), verdict.model, verdict.review and verdict.review.by]
    fields["images"] = " ".join(verdict.post.images)
    fields["match"] = next((f"{m.kind} {m.bank}/{m.entry}" for m in verdict.matches), None)
    first, last = ([fields[name] for name in names] for names in (_COLUMNS, _MORE))
    return [*first, *details, *verdict.scores.values(), *last]


def _as_text(cell: object) -> object:
    """Puts an apostrophe before text that a spreadsheet would run as a formula.

    It also does so after a semicolon, tab or line break, where a spreadsheet may start a new cell.
    """
    return (
        re.sub(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])", r"\1'", cell)
        if isinstance(cell, str)
        else cell
    )
