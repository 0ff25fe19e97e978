"""Images are decoded in child processes. These tests end only children that they started."""

import asyncio
import fcntl
import io
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from feedsift.errors import FeedsiftError
from feedsift.images import result_cache
from feedsift.images.decoder import Decoder
from feedsift.images.decoder_process import DecoderProcess, Job, MemoryFile
from feedsift.images.preparation import LARGE_BYTES, prepare_image
from tests.support.network import encoded, with_repeated_scans
from tests.support.usage import children_of


def noise(seed, side=80, kind="JPEG"):
    values = np.random.default_rng(seed).integers(0, 255, (side, side, 3), np.uint8)
    return encoded(Image.fromarray(values), kind)


def slow_jpeg():
    """A small file within all limits, that takes several seconds."""
    return with_repeated_scans(Image.new("L", (7000, 7000)), 480, progressive=True)


async def prepare_all(decoder, *files, size=64):
    images = (decoder.prepare(data, size) for data in files)
    return await asyncio.gather(*images, return_exceptions=True)


def same(found, *files, size=64):
    return [*map(bytes, found)] == [prepare_image(data, size).tobytes() for data in files]


@pytest.fixture
def own_children():
    before = children_of(os.getpid())
    return lambda: children_of(os.getpid()) - before


def test_each_caller_gets_its_own_pixels_at_its_own_size():
    files = [noise(seed, 40 + seed) for seed in range(70)] + [noise(0, 500, "PNG")]
    assert len(files[-1]) > LARGE_BYTES

    async def decode():
        decoder = Decoder()
        return await asyncio.gather(*(prepare_all(decoder, *files, size=n) for n in (32, 48)))

    small, large = asyncio.run(decode())
    assert same(small, *files, size=32) and same(large, *files, size=48)


def test_a_damaged_image_fails_alone_among_those_that_are_decoded_with_it():
    files = noise(0), noise(1)[:200], b"", bytes(2 * LARGE_BYTES), noise(2)
    before, *damaged, after = asyncio.run(prepare_all(Decoder(), *files))
    assert [error.problem for error in damaged] == ["unreadable"] * 3
    assert same([before, after], files[0], files[-1])


@pytest.fixture
def decoded_files(monkeypatch):
    files, run = [], DecoderProcess.run

    def noting(process, jobs):
        files.extend(job.data for job in jobs)
        return run(process, jobs)

    monkeypatch.setattr(DecoderProcess, "run", noting)
    return files


def test_the_same_bytes_are_decoded_once_and_a_look_alike_on_its_own(decoded_files):
    viral, other = noise(0, kind="BMP"), noise(1)
    look_alike = viral[:100] + bytes(1000) + viral[1100:]

    async def decode():
        decoder = Decoder()
        await decoder.prepare(viral, 64)
        found = await prepare_all(decoder, other, bytes(bytearray(viral)), look_alike)
        return found, await prepare_all(decoder, other, size=32)

    found, smaller = asyncio.run(decode())
    assert same(found, other, viral, look_alike) and same(smaller, other, size=32)
    assert decoded_files == [viral, other, look_alike, other]


def test_the_cache_of_results_is_bounded_and_keeps_what_is_asked_for(monkeypatch):
    monkeypatch.setattr(result_cache, "CACHE_BYTES", 1000)
    cache, jobs = result_cache.ResultCache(), [Job(bytes([n]) * 50, 64) for n in range(30)]
    for job in [*jobs, jobs[-1], huge := Job(bytes(300), 64)]:
        cache.put(job, job.data)
        cache.get(jobs[0])
    assert [job for job in [*jobs, huge] if cache.get(job)] == [jobs[0], *jobs[-9:]]


def test_an_image_that_ends_its_decoder_fails_alone():
    files = noise(0), slow_jpeg(), noise(1)
    assert len(files[1]) < LARGE_BYTES
    before, slow, after = asyncio.run(prepare_all(Decoder(max_cpu_seconds=0.5), *files))
    assert slow.problem == "unreadable"
    assert same([before, after], files[0], files[2])


@pytest.mark.parametrize("at_work", [False, True])
def test_a_killed_decoder_costs_no_image(own_children, at_work):
    async def decode():
        await (decoder := Decoder()).start()
        children = own_children()
        assert children
        for child in children:
            os.kill(child, signal.SIGSTOP if at_work else signal.SIGKILL)
        work = asyncio.create_task(prepare_all(decoder, noise(0)))
        await asyncio.sleep(0.1)
        for child in children if at_work else ():
            os.kill(child, signal.SIGKILL)
        return await work

    assert same(asyncio.run(decode()), noise(0))


def test_decoders_give_way_to_their_parent(own_children):
    decoder = Decoder()
    asyncio.run(decoder.start())
    niceness = {os.getpriority(os.PRIO_PROCESS, child) for child in own_children()}
    assert niceness == {min(19, os.nice(0) + 5)}


def test_a_decoder_that_cannot_start_is_an_error_and_blames_no_image(monkeypatch):
    monkeypatch.setattr(sys, "executable", "false")
    (error,) = asyncio.run(prepare_all(Decoder(), noise(0)))
    assert isinstance(error, FeedsiftError) and "did not start" in str(error)


def test_a_call_that_was_cancelled_does_not_answer_the_next():
    async def decode():
        await (process := DecoderProcess(MemoryFile(), 60)).start()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(process.run([Job(slow_jpeg(), 64)]), 0.1)
        return await process.run([Job(noise(0), 64)])

    assert same(asyncio.run(decode()), noise(0))


def test_only_an_image_that_needs_much_memory_waits_for_its_turn():
    large = encoded(Image.new("RGB", (3000, 3000)), "PNG")

    async def decode():
        turn = MemoryFile()
        fcntl.lockf(turn.descriptor, fcntl.LOCK_EX)
        process = DecoderProcess(turn, 60)
        assert same(await process.run([Job(noise(0), 64)]), noise(0))
        waiting = asyncio.create_task(process.run([Job(large, 64)]))
        assert not (await asyncio.wait([waiting], timeout=0.5))[0]
        fcntl.lockf(turn.descriptor, fcntl.LOCK_UN)
        return await waiting

    assert same(asyncio.run(decode()), large)


def test_a_header_that_understates_its_memory_cannot_take_much_more():
    program = """
from feedsift.images import decoding_memory
with decoding_memory.limited_to(2**20):
    bytearray(2**25)
    try: bytearray(2**28)
    except MemoryError: print("refused")
bytearray(2**28)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "refused\n"


def test_a_thumbnail_is_a_new_jpeg_of_bounded_size():
    async def sizes(*shapes):
        decoder = Decoder()
        files = [encoded(Image.new("RGB", shape), "PNG") for shape in shapes]
        thumbnails = await asyncio.gather(*(decoder.thumbnail(file, 100) for file in files))
        return [Image.open(io.BytesIO(data), formats=["JPEG"]).size for data in thumbnails]

    assert asyncio.run(sizes((400, 200), (50, 30), (80, 8000))) == [(200, 100), (50, 30), (4, 400)]
