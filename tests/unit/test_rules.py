from datetime import UTC, datetime

import pytest

from feedsift import FeedsiftError
from feedsift.judging.rules import Rules
from feedsift.records.decision import Step, after_step, with_decision
from feedsift.records.match import Match
from feedsift.records.verdict import with_matches, without_rule
from feedsift.settings import Rule, Settings
from tests.support.verdicts import verdict_of

KNOWN = Match(bank="hoaxes", entry="shark", kind="image", score=1)


def rules_of(*pairs, **options):
    return Rules(
        [Rule(name=f"r{n}", when=w, action=a) for n, (w, a) in enumerate(pairs)], **options
    )


@pytest.mark.parametrize(
    "when",
    [
        'post.author == "someone" && post.community == "pics" // a comment',
        'post.domain == "example.org" && risk > 0 && scores.satire > 0.1',
        'post.text.lowerAscii().contains("miracle cure") && !post.body.contains("post.nothing")',
        r'post.title.matches("(?i)title\\s+of") && size(post.images) == 0',
        """post.body.matches(r'^A M\\w+') && size(".matches(") == 9 // isn't""",
        'matches.exists(m, m.bank == "hoaxes" && m.kind == "image" && m.rating == "")',
    ],
)
def test_a_rule_sees_the_post_and_a_missing_field_is_no_failure(when):
    failures = []
    rules = rules_of((when, "flag"), on_failure=failures.append)
    post = {"author": "someone", "subreddit": "pics", "link": "HTTPS://a@WWW.Example.org.:443/x"}
    ruled = rules.apply(with_matches(verdict_of("p", body="A Miracle Cure", **post), (KNOWN,)))
    assert (ruled.action, ruled.label, ruled.rule, ruled.risk) == ("flag", "misleading", "r0", 0.5)
    assert rules.apply(verdict_of("bare", title="\ud7ff\0", link="http://[")).rule is None
    assert failures == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"when": "post.author =="}, "Syntax error"),
        ({"when": 'false && post.auther == "x"'}, "no `post.auther`"),
        ({"when": "risque > 1"}, "undeclared reference to 'risque'"),
        ({"when": "post.title"}, "true or false"),
        ({"when": "post.title > 3"}, "overload"),
        ({"when": 'false && post.title.matches("(")'}, "regular expression"),
        ({"when": 'matches.exists(m, m.bnk == "a")'}, "bnk"),
        ({"when": "true), (false"}, "Syntax error"),
        ({"action": "remove"}, "`action`"),
        ({"name": "first"}, "same name"),
    ],
)
def test_a_bad_rule_is_refused_with_its_name_and_the_cause(change, cause):
    good = {"name": "first", "when": "true", "action": "flag"}
    bad = good | {"name": "second"} | change
    with pytest.raises(FeedsiftError, match=f"bad rule `{bad['name']}`.*{cause}"):
        Rules(Settings(rules=[good, bad]).rules)


def test_a_rule_that_fails_on_a_post_is_skipped_and_the_first_that_holds_decides():
    failures = []
    pairs = ('post.images[0] == "x"', "flag"), ("true", "allow"), ("true", "review")
    ruled = rules_of(*pairs, on_failure=failures.append).apply(verdict_of("p", "flag"))
    assert (ruled.rule, ruled.action, ruled.label, failures) == ("r1", "allow", "no_signal", ["r0"])


def test_a_decision_goes_before_a_rule_and_a_rule_before_a_match():
    rules, matched = rules_of(("true", "allow")), with_matches(verdict_of("p"), (KNOWN,))
    ruled = rules.apply(matched)
    assert (matched.action, ruled.action, without_rule(ruled)) == ("review", "allow", matched)
    step = Step(decision="relabel", label="satire", by="day-shift", at=datetime.now(UTC))
    decided = with_decision(ruled, after_step(ruled, None, step))
    assert (decided.action, decided.decided_by) == ("flag", "moderator")
    assert with_decision(decided, None) == ruled
    edited = Match(bank="decisions", entry="p", kind="copy", score=1, rating="satire")
    assert rules.apply(with_matches(verdict_of("p"), (edited,))).action == "flag"
