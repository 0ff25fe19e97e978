"""python -m benchmarks.commands POSTS: `rules test`, `act`, `erase` and `bank import`.

POSTS is a file of posts with a `title` and a `subreddit`. With `--claims`, a bank file, it times
only the import, which needs the matcher's networks.
"""

import time
from contextlib import closing
from itertools import batched
from pathlib import Path

import typer

from feedsift.kafka.messages import Message, entry_message
from feedsift.kafka.sending import Sender
from feedsift.records.bank_entry import Entry
from feedsift.records.verdict import Verdict
from feedsift.stack.processes import feedsift_command
from tests.support.rig import Rig, eventually, wait_for_log
from tests.support.targets import SECRET, Targets
from tests.support.usage import cpu_seconds

from .posts import Posts
from .rules import MIXES, hundred_rules
from .timing import deployment, report


def command(rig: Rig, name: str, *arguments: object, **settings: object) -> None:
    report(name, lambda: rig.run(*arguments, **settings).check_returncode(), 3)


def send(rig: Rig, messages: list[Message]) -> None:
    with closing(Sender(rig.settings)) as sender:
        for some in batched(messages, 500):
            sender.send(some)


def time_rules(rig: Rig, posts: Posts, count: int) -> None:
    rig.store.write([posts.verdict("allow") for _ in range(count)])
    (file := rig.folder / "rules.toml").write_text(
        "".join(
            f"[[rules]]\nname = '{rule.name}'\nwhen = '{rule.when}'\naction = 'flag'\n"
            for rule in hundred_rules(MIXES["a fifth patterns"])
        )
    )
    command(rig, f"rules test, 100 rules on {count:,} verdicts", "rules", "test", file)


def time_act(rig: Rig, verdicts: list[Verdict]) -> None:
    flags, topic = sum(v.action == "flag" for v in verdicts), rig.settings.verdicts_topic
    with Targets() as site:
        hook = {"kind": "webhook", "url": f"{site.url}/hooks/site", "secret": SECRET}
        targets = {"site": hook | {"when": 'action == "flag"'}}
        with rig.start(feedsift_command("act"), targets=targets) as act:
            wait_for_log(act, '"ready"')
            before, started = cpu_seconds(act), time.monotonic()
            send(rig, [Message(topic, v.id.encode(), v.to_json()) for v in verdicts])
            eventually(lambda: len(site.accepted["site"]) >= flags, 600)
            taken = f"{time.monotonic() - started:.1f} s, {cpu_seconds(act) - before:.1f} of CPU"
    print(f"  act, {len(verdicts):,} verdicts with {flags:,} deliveries: {taken}", flush=True)


def time_erase(rig: Rig, posts: Posts, count: int, entries: int) -> None:
    claim = {"claim": "A claim of a fact-checker's usual length", "claim_vector": bytes(384)}
    bank = (Entry(bank="claims", id=str(number), **claim) for number in range(entries))
    send(rig, [entry_message(rig.settings, entry) for entry in bank])

    def erase() -> None:
        rig.run("erase", "--author", authors.pop()).check_returncode()

    for author in (authors := ["a", "b", "c"]):
        verdicts = [posts.verdict("allow") for _ in range(count)]
        by = [v.post.model_copy(update={"author": author}) for v in verdicts]
        rig.store.write(
            [v.model_copy(update={"post": p}) for v, p in zip(verdicts, by, strict=True)]
        )
    report(f"erase --author, {count:,} posts, {entries:,} entries in banks", erase, 3)


def time_import(rig: Rig, claims: Path, count: int) -> None:
    lines = claims.read_text().splitlines()[:count]
    (file := rig.folder / "claims.jsonl").write_text("\n".join(lines))
    local = {"engine": "local", "matcher": "matcher", "precision": "auto"}
    command(rig, f"bank import, {len(lines):,} claims", "bank", "import", file, **local)


def main(file: Path, claims: Path | None = None) -> None:
    posts = Posts(file)
    for size in (100, 10_000):
        with deployment() as rig:
            if claims:
                time_import(rig, claims, size // 10)
                continue
            time_rules(rig, posts, size)
            for every in (1, 33):
                actions = ["allow" if n % every else "flag" for n in range(size, 0, -1)]
                time_act(rig, [posts.verdict(action) for action in actions])
            time_erase(rig, posts, size, 10 * size)


if __name__ == "__main__":
    typer.run(main)
