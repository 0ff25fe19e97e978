"""JSON Lines, and documents: arrays, Reddit listings and indented objects."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import TextIO

from feedsift.errors import BadPost
from feedsift.records.json_object import MAX_RECORD_BYTES, load_json

from .text import Row, as_utf8

# A listing's own fields. A search adds `facets`, which is an empty object.
_FLAT = r"(?:[^{}\[\]]|\{\s*\}){0,1000}?"
_LISTING_START = rf'\{{{_FLAT}"data"\s*:\s*\{{{_FLAT}"children"\s*:\s*\['
_LISTING_END = rf"\]{_FLAT}\}}{_FLAT}\}}"
_DOCUMENT = re.compile(rf'[\ufeff\s]*(\[\s*(\{{|\]|$)|\{{\s*\n\s*"|{_LISTING_START})')
_BETWEEN_POSTS = re.compile(rf"{_LISTING_START}|{_LISTING_END}|[\ufeff\s,\[]+|\]")


def is_document(start: str) -> bool:
    return _DOCUMENT.match(start) is not None


def is_object(line: str) -> bool:
    return line.lstrip().startswith("{")


def line_rows(lines: Iterable[str]) -> Iterator[Row]:
    return (_row(number, line) for number, line in enumerate(lines, 1) if line.strip())


def document_rows(text: TextIO) -> Iterator[Row]:
    """Gives the posts of a JSON document, holding only a few of them in memory."""
    decoder, buffer, at, line = json.JSONDecoder(), "", 0, 1
    resume_at: re.Pattern[str] | None = None
    while True:
        if len(buffer) - at <= MAX_RECORD_BYTES and (more := text.read(2 * MAX_RECORD_BYTES)):
            # The kept end of the last line says how far the next post is indented.
            keep = min(at, 64)
            buffer, at = buffer[at - keep :] + more, keep
        if at == len(buffer):
            return
        if resume_at:
            found = resume_at.search(buffer, at)
            end, resume_at = (found.end(), None) if found else (len(buffer), resume_at)
        elif between := _BETWEEN_POSTS.match(buffer, at):
            end = between.end()
        else:
            try:
                end = decoder.raw_decode(buffer, at)[1]
                yield _row(line, buffer[at:end])
            except (ValueError, RecursionError):
                indent = buffer[max(0, at - 64) : at].rpartition("\n")[2].lstrip("[")
                end, resume_at = at + 1, re.compile(rf"\n{re.escape(indent)}\s?(?=\{{)")
                problem = "not valid JSON, or over the size limit"
                if indent.strip():
                    problem += "; the rest of this line cannot be read"
                    resume_at = re.compile(r"\n[ \t]*(?=\{)")
                yield Row(line, BadPost(problem))
        line += buffer.count("\n", at, end)
        at = end


def _row(line: int, text: str) -> Row:
    try:
        return Row(line, load_json(as_utf8(text)))
    except BadPost as error:
        return Row(line, error)
