"""A site's own rules. The first that holds decides a post's action."""

import asyncio
from collections.abc import Callable, Sequence

from feedsift.common.logs import log
from feedsift.errors import FeedsiftError
from feedsift.records.verdict import Verdict, with_rule
from feedsift.settings import Rule, config_file, load_settings

_LOOK_EVERY_SECONDS = 2


class Rules:
    """A rule that fails on a post is skipped, and `on_failure` gets its name."""

    def __init__(
        self, rules: Sequence[Rule], on_failure: Callable[[str], object] = lambda _: None
    ) -> None:
        self._on_failure = on_failure
        self.are_outdated = False
        self._use(rules)

    def apply(self, verdict: Verdict) -> Verdict:
        if not self._conditions or verdict.decided_by == "moderator":
            return verdict
        for rule, holds in zip(self._rules, self._conditions.check(verdict), strict=True):
            if holds is True:
                return with_rule(verdict, rule.name, rule.action, rule.label)
            if holds is not False:
                self._on_failure(rule.name)
                if rule.name not in self._reported:
                    self._reported.add(rule.name)
                    log.warning("a rule failed", rule=rule.name, post=verdict.id, reason=holds)
        return verdict

    async def follow_file(self) -> None:
        """Runs until it is cancelled. While the file has a mistake, the earlier rules hold."""
        seen, is_new = None, False
        while True:
            await asyncio.sleep(_LOOK_EVERY_SECONDS)
            try:
                text = config_file().read_bytes()
            except (OSError, FeedsiftError):
                continue
            # A file that is being written looks like one with fewer rules, so it must stand still.
            if text != seen:
                seen, is_new = text, True
            elif is_new:
                is_new = False
                self._reload()

    def _reload(self) -> None:
        try:
            if (rules := load_settings().rules) != self._rules:
                self._use(rules)
                log.info("took the changed rules", count=len(rules))
            self.are_outdated = False
        except FeedsiftError as error:
            self.are_outdated = True
            log.error("the changed rules were refused; the earlier ones hold", reason=str(error))

    def _use(self, rules: Sequence[Rule]) -> None:
        conditions = None
        if rules:
            # Only a site with rules pays for loading CEL.
            from .conditions import Conditions

            conditions = Conditions([(f"bad rule `{rule.name}`", rule.when) for rule in rules])
        self._rules, self._conditions, self._reported = list(rules), conditions, set[str]()
