"""When a batch leaves, what a graph gets of it, and that no item is ever left behind."""

import asyncio
import random

import numpy as np
import pytest

from feedsift.common import batching
from feedsift.common.batching import Batcher
from feedsift.model_repo.backend.splitting import run_by_bucket
from feedsift.text.tokenizing import BUCKETS


def sizes_of(arrive, max_size, posts_in_flight):
    sizes = []

    async def handle(items):
        sizes.append(len(items))
        return items

    async def run():
        await asyncio.wait_for(arrive(Batcher(handle, max_size, 2, lambda: posts_in_flight)), 30)

    asyncio.run(run())
    return sizes


async def four_apart(batcher):
    futures = []
    for item in range(4):
        futures.append(batcher.submit(item))
        await asyncio.sleep(0.01)
    assert await asyncio.gather(*futures) == [0, 1, 2, 3]


def test_a_lone_item_goes_at_once_and_in_a_busy_worker_a_batch_waits_until_it_is_full(monkeypatch):
    monkeypatch.setattr(batching, "_MAX_LINGER_SECONDS", 3600)
    assert sizes_of(four_apart, 4, posts_in_flight=0) == [1, 1, 1, 1]
    assert sizes_of(four_apart, 4, posts_in_flight=10**9) == [4]


def test_batches_keep_an_interval_only_while_other_posts_could_join_them(monkeypatch):
    monkeypatch.setattr(batching, "_MIN_INTERVAL_SECONDS", 3600)
    monkeypatch.setattr(batching, "_LINGER_SECONDS_PER_POST", 0)

    async def one_by_one(batcher):
        for item in range(3):
            await batcher.submit(item)

    assert sizes_of(one_by_one, 3, posts_in_flight=1) == [1, 1, 1]
    assert sizes_of(four_apart, 3, posts_in_flight=10) == [1, 3]


def test_a_second_call_is_for_full_batches_and_for_a_call_that_takes_long(monkeypatch):
    async def batches_while_the_first_runs(items, seconds):
        batches, first_ends = [], asyncio.Event()

        async def handle(batch):
            batches.append(batch)
            await first_ends.wait()
            return batch

        batcher = Batcher(handle, 3, 2)
        futures = [batcher.submit("first")]
        await asyncio.sleep(0.01)
        futures += map(batcher.submit, items)
        await asyncio.sleep(seconds)
        started = batches[1:]
        first_ends.set()
        await asyncio.wait_for(asyncio.gather(*futures), 30)
        return started

    assert asyncio.run(batches_while_the_first_runs("ab", 0.5)) == [["a", "b"]]
    monkeypatch.setattr(batching, "_MAX_LINGER_SECONDS", 3600)
    assert asyncio.run(batches_while_the_first_runs("ab", 0.05)) == []
    assert asyncio.run(batches_while_the_first_runs("abc", 0.05)) == [["a", "b", "c"]]


def test_a_batch_that_never_fills_still_leaves():
    assert sum(sizes_of(four_apart, 100, posts_in_flight=10**9)) == 4


def test_a_backlog_leaves_by_group_and_what_is_left_leaves_together():
    batches = []

    async def handle(items):
        batches.append("".join(items))
        return items

    async def run():
        batcher = Batcher(handle, 3, group_by=str.lower)
        await asyncio.gather(*map(batcher.submit, "xyz" + "abAcBaAd"))

    asyncio.run(run())
    assert batches == ["xyz", "aAa", "bB", "cAd"]


@pytest.mark.parametrize("seed", range(10))
def test_a_title_runs_at_its_own_length_whatever_shares_its_request(seed):
    chance, pad_id = np.random.default_rng(seed), seed % 2
    lengths = chance.integers(1, 65, chance.integers(1, 12))
    buckets = [min(bucket for bucket in BUCKETS if bucket >= length) for length in lengths]
    ids = chance.integers(2, 99, (len(lengths), max(buckets)))
    ids[np.arange(ids.shape[1]) >= lengths[:, None]] = pad_id

    def graph(inputs):
        rows = inputs["ids"]
        return {"width": np.full((len(rows), 1), rows.shape[1]), "echo": rows - pad_id}

    outputs = run_by_bucket(graph, {"ids": ids}, pad_id, BUCKETS)
    assert outputs["width"][:, 0].tolist() == buckets
    assert (outputs["echo"] == ids - pad_id).all()


@pytest.mark.parametrize("seed", range(20))
def test_each_item_gets_its_own_result_within_the_limits(seed):
    chance, running = random.Random(seed), set()
    max_size, concurrency = chance.randint(1, 8), chance.randint(1, 3)

    async def handle(items):
        running.add(items[0])
        assert len(running) <= concurrency and len(items) <= max_size
        await asyncio.sleep(chance.choice([0, 0.002]))
        running.remove(items[0])
        return [-item for item in items]

    async def run():
        batcher, futures = (
            Batcher(handle, max_size, concurrency, lambda: chance.randint(0, 10), lambda n: n % 3),
            {},
        )
        for item in range(60):
            futures[item] = batcher.submit(item)
            if chance.random() < 0.1:
                futures.pop(item).cancel()
            if chance.random() < 0.3:
                await asyncio.sleep(chance.choice([0, 0.001]))
        results = await asyncio.wait_for(asyncio.gather(*futures.values()), 30)
        assert results == [-item for item in futures]

    asyncio.run(run())
