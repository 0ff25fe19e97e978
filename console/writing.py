"""All that the console sends to the reviews, verdicts and banks topics."""

import threading
from collections.abc import Sequence
from functools import partial
from itertools import batched

from feedsift.cache.decisions import read_decision
from feedsift.cache.publishing import Publisher
from feedsift.cache.store import VerdictStore
from feedsift.common.retrying import blocking_until_available
from feedsift.kafka.messages import Message, entry_message
from feedsift.kafka.sending import Sender
from feedsift.records.bank_entry import Entry, entry_key
from feedsift.records.decision import Decision
from feedsift.records.verdict import Verdict


class Writer:
    """Its methods block, take turns, and may be called again after `Unavailable`."""

    def __init__(self, store: VerdictStore) -> None:
        self._store, self._settings = store, store.settings
        topics = (
            self._settings.reviews_topic,
            self._settings.verdicts_topic,
            self._settings.banks_topic,
        )
        self._sender = Sender(self._settings, *topics)
        self._publisher = Publisher(store, self._sender)
        self._turn = threading.Lock()

    def send_decision(self, decision: Decision) -> None:
        """Sends it, and the verdict as it now stands."""
        key, topic = decision.id.encode(), self._settings.reviews_topic
        with self._turn:
            self._sender.send([Message(topic, key, decision.to_json())])
            if read_decision(self._store, decision.id) is None:
                # The post was erased meanwhile.
                self._sender.send([Message(topic, key, None)])
            if text := self._store.read([decision.id])[0]:
                self._publisher.publish([Message(self._settings.verdicts_topic, key, text)])

    def rewrite(self, verdicts: Sequence[Verdict]) -> None:
        """Stores changed verdicts. One whose post has been judged again since is left alone."""
        for some in batched(verdicts, 1000, strict=False):
            with self._turn:
                messages = self._publisher.cache(some, "change")
                # Redis has them, so no later attempt would find them changed.
                blocking_until_available(partial(self._publisher.publish, messages))

    def put_entry(self, entry: Entry) -> None:
        with self._turn:
            self._sender.send([entry_message(self._settings, entry)])

    def remove_entry(self, bank: str, entry_id: str) -> None:
        with self._turn:
            self._sender.send(
                [Message(self._settings.banks_topic, entry_key(bank, entry_id), None)]
            )

    def close(self) -> None:
        self._sender.close()
