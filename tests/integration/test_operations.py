"""`feedsift doctor`."""

import uuid
from contextlib import closing

import pytest

from feedsift.cache.store import VerdictStore
from feedsift.commands.doctor.memory_checks import check_memory
from feedsift.kafka.messages import Message
from feedsift.kafka.sending import Sender
from feedsift.kafka.topics import ensure_topics
from feedsift.settings import Settings
from tests.support import servers
from tests.support.verdicts import verdict_of


def test_the_doctor_passes_a_sound_deployment(rig):
    rig.send(rig.post("p"))
    done = rig.run("doctor")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "1 posts wait" in done.stdout and "Model tiny-v1" in done.stdout


def test_the_doctor_names_each_problem_with_its_fix(rig, tmp_path):
    with servers.start_redis(tmp_path, "--maxmemory", "1") as redis:
        done = rig.run(
            "doctor", redis=redis.url, model="absent", dead_topic="none", ttl_seconds=10**9
        )
    assert done.returncode == 1
    for fix in (
        "Raise maxmemory",
        "feedsift serve --model absent",
        "no topic `none`",
        "Set retention.ms",
    ):
        assert fix in done.stdout


@pytest.mark.parametrize(("maxmemory", "level"), [("100mb", "ok"), ("10mb", "warn")])
def test_the_doctor_compares_what_the_topics_rate_needs_with_maxmemory(
    kafka, tmp_path, maxmemory, level
):
    with servers.start_redis(tmp_path, "--maxmemory", maxmemory) as redis:
        settings = Settings(kafka=kafka, redis=redis.url, posts_topic=uuid.uuid4().hex)
        assert [*check_memory(settings)] == []
        ensure_topics(settings, settings.posts_topic)
        with closing(Sender(settings)) as sender:
            sender.send([Message(settings.posts_topic, b"%d" % n, None) for n in range(360)])
        ((found, text),) = check_memory(settings)
        assert (found, "At 0.10 posts a second" in text, "about 13." in text) == (level, True, True)
        # A stream of nothing but flags needs far more.
        VerdictStore(settings).write([verdict_of(f"p{n}", "flag") for n in range(100)])
        ((found, text),) = check_memory(settings)
        assert (found, "or lower `allowed_ttl_seconds`" in text) == ("warn", True)
