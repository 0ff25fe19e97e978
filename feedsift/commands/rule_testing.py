"""`feedsift rules test`: what rules would change, without changing anything."""

import asyncio
import json
from collections import Counter
from pathlib import Path

from feedsift.client import Client
from feedsift.common.terminal import say
from feedsift.judging.rules import Rules
from feedsift.records.decision import with_decision
from feedsift.records.verdict import Outcome, Verdict, without_rule
from feedsift.settings import Rule, Settings

from .classify import classify
from .lookup import paged


class _Trial:
    def __init__(self, rules: list[Rule]) -> None:
        self._names = [rule.name for rule in rules]
        self._failed, self._held, self._changed = Counter[str](), Counter[str](), Counter[str]()
        self._rules = Rules(rules, lambda name: self._failed.update([name]))
        self._posts = 0

    def add(self, before: Outcome | None) -> None:
        if not isinstance(before, Verdict):
            return
        self._posts += 1
        after = self._rules.apply(without_rule(with_decision(before, None)))
        self._held[after.rule or ""] += 1
        # A moderator's decision goes before any rule.
        if after.action != before.action and not before.review:
            self._changed[after.rule or ""] += 1
            change = {"rule": after.rule, "before": before.action, "after": after.action}
            print(json.dumps({"id": before.id, **change, "title": before.post.title}))

    def summarise(self) -> None:
        say(f"The action of {self._changed.total():,} of {self._posts:,} posts would change.")
        for name in self._names:
            failures = f", and fails on {self._failed[name]:,}" if self._failed[name] else ""
            say(
                f"  {name}: decides {self._held[name]:,}, changes {self._changed[name]:,}{failures}"
            )


def try_on_cache(rules: list[Rule], settings: Settings, limit: int) -> None:
    trial = _Trial(rules)
    with Client(settings=settings) as client:
        for _, verdict in paged(client.list, limit):
            trial.add(verdict)
    trial.summarise()


def try_on_file(
    rules: list[Rule], settings: Settings, posts: Path, images: Path | None, banks: list[Path]
) -> int:
    """Returns the number of bad lines."""
    trial = _Trial(rules)
    bad = asyncio.run(classify(posts, images, banks, settings, trial.add))
    trial.summarise()
    return bad
