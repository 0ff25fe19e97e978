"""`feedsift erase`: takes posts' content out of every place that feedsift keeps it."""

import time
from collections.abc import Callable, Collection
from contextlib import closing

from feedsift.cache.publishing import Publisher
from feedsift.cache.queries import find_verdicts
from feedsift.cache.store import VerdictStore
from feedsift.common.terminal import say
from feedsift.kafka.connection import open_admin
from feedsift.kafka.history import read_decisions, read_entries
from feedsift.kafka.messages import Message
from feedsift.kafka.sending import Sender
from feedsift.kafka.topics import ensure_topics, topic_config
from feedsift.records.links import id_from_reference
from feedsift.records.verdict import DeletionMarker
from feedsift.settings import Settings

from .purging import purge_letters


def erase(
    settings: Settings,
    posts: Collection[str],
    author: str | None,
    erase_events: Callable[[VerdictStore, set[str], str | None, int], None],
) -> None:
    """Safe to run again after a failure. `erase_events` clears what `act` has stored."""
    now_ms = int(1000 * time.time())
    ensure_topics(settings, settings.verdicts_topic, settings.dead_topic, settings.reviews_topic)
    with closing(VerdictStore(settings)) as store, closing(Sender(settings)) as sender:
        publisher, found = Publisher(store, sender), store.run(find_verdicts(store.keys, posts))
        ids = {v.id if v else id_from_reference(p) for p, v in zip(posts, found, strict=True)}
        if author:
            # A post that was removed, or whose verdict has expired, is still in its decision.
            ids |= {
                d.id
                for d in read_decisions(settings).values()
                if d.post and d.post.author == author
            }
            ids |= publisher.delete_author(author, now_ms)
        keys = [
            key
            for key, entry in read_entries(settings).items()
            if entry["is_a_post"] and entry["id"] in ids
        ]
        sender.send([Message(settings.banks_topic, key, None) for key in keys])
        publisher.publish(publisher.cache([DeletionMarker.after(i, now_ms) for i in sorted(ids)]))
        erase_events(store, ids, author, now_ms)
    letters = purge_letters(settings, ids, author)
    others = f"{len(keys):,} entries in banks and {letters:,} dead letters"
    say(f"Erased {len(ids):,} posts: their verdicts and decisions, {others}.")
    _say_what_waits(settings)


def _say_what_waits(settings: Settings) -> None:
    say("Kafka cannot delete single records, so their content stays for now in:")
    with open_admin(settings) as admin:
        for topic in (settings.posts_topic, settings.verdicts_topic):
            say(f"  `{topic}`, {_how_long(topic_config(admin, topic).get('retention.ms'))}")
    compacted = f"`{settings.reviews_topic}` and `{settings.banks_topic}`"
    say(f"  {compacted}, until they are compacted, in about a day")
    say("Backups, Redis's append-only file and whatever you exported are yours to clear.")


def _how_long(retention_ms: str | None) -> str:
    if retention_ms is None:
        return "until it expires"
    days = int(retention_ms) / 86_400_000
    return "for ever" if days < 0 else f"for up to {days:.3g} days"
