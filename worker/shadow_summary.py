"""`feedsift shadow`: where a shadow model disagrees with the live one."""

from collections import Counter
from contextlib import closing
from typing import Any

from feedsift.cache.comparisons import compared_models, read_comparison
from feedsift.cache.store import VerdictStore
from feedsift.common.terminal import printable
from feedsift.errors import FeedsiftError
from feedsift.records.verdict import parse_verdict
from feedsift.settings import Settings

_ROWS = 10


def summarise(settings: Settings, shadow: str | None) -> dict[str, Any]:
    """The latest comparison, of any shadow model or of the one that is named."""
    with closing(VerdictStore(settings)) as store:
        pairs = [p for p in compared_models(store) if shadow in (None, p[1].rpartition("-v")[0])]
        if not pairs:
            raise FeedsiftError(
                f"nothing was compared yet. Run `feedsift worker --shadow {shadow or 'MODEL'}`."
            )
        found = read_comparison(store, *pairs[0])
        # Titles come from the cache, so a post that was deleted since is left out.
        verdicts = map(parse_verdict, store.read([example.id for example in found.examples]))
    actions = {side: Counter[str]() for side in ("live", "shadow")}
    for (live, other), count in found.answers.items():
        actions["live"][live.action] += count
        actions["shadow"][other.action] += count
    return {
        "live": found.live_model,
        "shadow": found.shadow_model,
        "compared": found.compared.total(),
        "disagreed": found.disagreed.total(),
        "actions": actions,
        "changes": [
            {"live": live._asdict(), "shadow": other._asdict(), "posts": count}
            for (live, other), count in found.answers.most_common()
            if live != other
        ],
        "subreddits": [
            {"subreddit": name, "disagreed": count, "compared": found.compared[name]}
            for name, count in found.disagreed.most_common()
            if name
        ],
        "examples": [
            {"id": v.id, "live": live._asdict(), "shadow": other._asdict(), "title": v.post.title}
            for (_, live, other), v in zip(found.examples, verdicts, strict=True)
            if v
        ],
    }


def print_summary(summary: dict[str, Any]) -> None:
    total = max(summary["compared"], 1)
    print(
        f"{summary['shadow']} disagrees with {summary['live']} on {summary['disagreed']:,} of "
        f"{summary['compared']:,} posts ({summary['disagreed'] / total:.1%})."
    )
    live, shadow = summary["actions"].values()
    sections = {
        "Actions, live -> shadow": [
            f"{action:<7}{live[action] / total:>7.1%} -> {shadow[action] / total:.1%}"
            for action in ("flag", "review", "allow")
        ],
        "Commonest changes": [f"{c['posts']:>7,}  {_change(c)}" for c in summary["changes"]],
        "By subreddit": [
            f"{s['disagreed']:>7,} of {s['compared']:<9,}{s['subreddit']}"
            for s in summary["subreddits"]
        ],
        "Furthest apart": [
            f"{e['id']}  {_change(e)}  {e['title'][:100]}" for e in summary["examples"]
        ],
    }
    for heading, lines in sections.items():
        if lines:
            print(f"\n{heading}")
        for line in lines[:_ROWS]:
            print(f"  {printable(' '.join(line.splitlines()))}")


def _change(row: dict[str, Any]) -> str:
    return " -> ".join(" ".join(filter(None, row[side].values())) for side in ("live", "shadow"))
