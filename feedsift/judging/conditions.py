"""CEL conditions on a verdict. Rules and targets share them."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import Any
from urllib.parse import urlsplit

import re2
from cel_expr_python import cel
from cel_expr_python.ext import ext_strings

from feedsift.errors import FeedsiftError
from feedsift.records.labels import SIX_WAY
from feedsift.records.match import Match
from feedsift.records.verdict import JudgedPost, Revision, Verdict

Facts = dict[str, Any]
_QUOTES = "|".join(("'" * 3, '"' * 3, "'", '"'))
_STRING = rf"(?:[rR](?P<raw>{_QUOTES}).*?(?P=raw)|(?P<quote>{_QUOTES})(?:\\.|[^\\])*?(?P=quote))"
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|//[^\n]*", re.S)
_MATCHES_CALL = re.compile(rf"{_STRING_OR_COMMENT.pattern}|(?P<call>\.\s*matches\s*\(\s*)", re.S)
_FIELD = re.compile(r"(?<![\w.])(post|scores)\s*\.\s*(\w+)\b(?!\s*\()")
_SAMPLE = Verdict(
    id="sample",
    revision=Revision(0, 0),
    model="sample",
    decided_at=datetime.now(UTC),
    post=JudgedPost(title=""),
    scores=dict.fromkeys(SIX_WAY, 0.0),
    risk=0,
    action="allow",
    label="no_signal",
    image="none",
    matches=(Match(bank="", entry="", kind="image", score=0),),
)
# These would go wrong on every post. Others, such as an index past a list's end, depend on it.
_ALWAYS_FAILS = re.compile(r"no matching overload|regular expression|not found in map", re.I)


class Conditions:
    """Several conditions, which are checked in one call because that is much faster."""

    def __init__(self, named: Sequence[tuple[str, str]], *, sees_outcome: bool = False) -> None:
        """Takes names and expressions. Raises `FeedsiftError` with the name of a bad one."""
        self._language = _language(sees_outcome)
        self._each = [self._compile(name, expression) for name, expression in named]
        # The line breaks end a comment in an expression.
        together = ",".join(f"({_with_kept_patterns(expression)}\n)" for _, expression in named)
        try:
            self._all = self._language.compile(f"[{together}]")
        except RuntimeError as error:
            raise FeedsiftError(f"the conditions are too long together: {_cause(error)}") from None

    def check(self, verdict: Verdict) -> Sequence[object]:
        """For each condition True, False, or else why it failed."""
        facts = self._language.Activation(facts_of(verdict))
        results = self._all.eval(facts).plain_value()
        if isinstance(results, list):
            return results
        return [condition.eval(facts).plain_value() for condition in self._each]

    def _compile(self, name: str, expression: str) -> cel.Expression:
        sample = facts_of(_SAMPLE)
        for owner, field in _FIELD.findall(_STRING_OR_COMMENT.sub("", expression)):
            if field not in sample[owner]:
                known = ", ".join(sample[owner])
                raise FeedsiftError(f"{name}: there is no `{owner}.{field}`. There are {known}")
        try:
            condition = self._language.compile(expression)
        except RuntimeError as error:
            raise FeedsiftError(f"{name}: {_cause(error)}") from None
        # An earlier part of the condition may keep the sample from reaching a pattern.
        patterns = [self._language.compile(f'"".matches({p})') for p in _patterns_in(expression)]
        for result in (each.eval(data=sample) for each in (condition, *patterns)):
            if result.type() == cel.Type.ERROR:
                if _ALWAYS_FAILS.search(str(result.value())):
                    raise FeedsiftError(f"{name}: {_cause(result.value())}")
            elif result.type() != cel.Type.BOOL:
                raise FeedsiftError(f"{name}: `when` must come out as true or false")
        return condition


def facts_of(verdict: Verdict) -> Facts:
    """A field that the post lacks is empty, so that no condition fails for want of it."""
    post = verdict.post
    return {
        "post": {
            "id": verdict.id,
            "title": post.title,
            "body": post.body or "",
            "text": f"{post.title}\n{post.body}" if post.body else post.title,
            "author": post.author or "",
            "link": post.link or "",
            "domain": _domain(post.link or ""),
            "community": post.subreddit or "",
            "subreddit": post.subreddit or "",
            "images": list(post.images),
        },
        "risk": verdict.risk,
        "scores": verdict.scores,
        "matches": [
            dict(match) | {"rating": match.rating or "", "url": match.url or ""}
            for match in verdict.matches
        ],
        "action": verdict.action,
        "label": verdict.label,
        "rule": verdict.rule or "",
        "by": verdict.decided_by,
    }


def _domain(link: str) -> str:
    try:
        host = urlsplit(link if "//" in link else f"//{link}").hostname or ""
    except ValueError:
        return ""
    return host.rstrip(".").removeprefix("www.")


@cache
def _language(sees_outcome: bool) -> cel.Env:
    record = cel.Type.Map(cel.Type.STRING, cel.Type.DYN)
    # With a declared type, `risk > 0` would be refused for comparing a double with an int.
    variables = {"post": record, "risk": cel.Type.DYN, "scores": record}
    variables["matches"] = cel.Type.List(record)
    if sees_outcome:
        variables |= dict.fromkeys(("action", "label", "rule", "by"), cel.Type.STRING)
    search = cel.Overload("kept", cel.Type.BOOL, [cel.Type.STRING] * 2, True, _matches_kept)
    own = cel.CelExtension("feedsift", [cel.FunctionDecl("matchesKept", [search])])
    return cel.NewEnv(variables=variables, extensions=[ext_strings.ExtStrings(), own])


def _with_kept_patterns(expression: str) -> str:
    """The library compiles a pattern anew for each post, which takes ten times the search."""
    return _MATCHES_CALL.sub(lambda part: ".matchesKept(" if part["call"] else part[0], expression)


def _patterns_in(expression: str) -> list[str]:
    """The strings that are given to `matches`, as they are written."""
    calls = (part for part in _MATCHES_CALL.finditer(expression) if part["call"])
    found = (_STRING_OR_COMMENT.match(expression, call.end()) for call in calls)
    return [pattern[0] for pattern in found if pattern and not pattern[0].startswith("//")]


def _matches_kept(text: str, pattern: str) -> bool:
    return bool(_searcher(pattern).Match(text))


@lru_cache(maxsize=4096)
def _searcher(pattern: str) -> re2.Set:
    """A set only says whether it matches, and so is faster than a search."""
    options = re2.Options()
    options.log_errors = False
    searcher = re2.Set.SearchSet(options)
    searcher.Add(pattern)
    searcher.Compile()
    return searcher


def _cause(error: object) -> str:
    return re.sub(r"^[A-Z_]+: (ERROR: <input>:)?", "", str(error)).partition("\n")[0]
