"""`feedsift doctor`: checks what a worker needs, and changes nothing."""

import asyncio
from collections.abc import Iterator
from contextlib import closing
from typing import Literal

from kafka import KafkaAdminClient
from kafka.admin import ConfigResource

from feedsift.cache.store import VerdictStore
from feedsift.common.terminal import printable
from feedsift.errors import FeedsiftError
from feedsift.inference.engines import open_engine
from feedsift.inference.model import Model
from feedsift.kafka.connection import client_options, translate_errors
from feedsift.kafka.reading import lag_of
from feedsift.settings import Settings, without_secrets
from feedsift.stack.shipped_models import prepare_local_engine

Finding = tuple[Literal["ok", "warn", "FAIL"], str]


def examine(settings: Settings) -> bool:
    """Prints each finding. False if any would keep a worker from working."""
    healthy = True
    for check in (_kafka, _redis, _model):
        findings: list[Finding] = []
        try:
            findings.extend(check(settings))
        except FeedsiftError as error:
            findings.append(("FAIL", str(error)))
        for level, text in findings:
            print(f"{level:<5}{printable(text)}", flush=True)
            healthy &= level != "FAIL"
    return healthy


def _kafka(settings: Settings) -> Iterator[Finding]:
    with translate_errors(settings), closing(KafkaAdminClient(**client_options(settings))) as admin:
        existing = set(admin.list_topics())
        yield "ok", f"Kafka answers at {settings.kafka}"
        for topic in (settings.posts_topic, settings.verdicts_topic, settings.dead_topic):
            if topic not in existing:
                yield "warn", f"There is no topic `{topic}` yet. A worker creates it, if it may."
                continue
            described = admin.describe_configs(
                [ConfigResource("TOPIC", topic)], config_filter="all"
            )
            config = {name: entry["value"] for name, entry in described["topic"][topic].items()}
            yield from list(_topic(settings, topic, config)) or [
                ("ok", f"Topic `{topic}` is there")
            ]
    yield "ok", f"{lag_of(settings):,} posts wait for the group `{settings.group}`"


def _topic(settings: Settings, topic: str, config: dict[str, str]) -> Iterator[Finding]:
    if "compact" in config.get("cleanup.policy", ""):
        problem = f"`{topic}` is compacted, which can keep an older record over a newer one"
        yield "warn", f"{problem}. Set cleanup.policy=delete."
    if topic == settings.posts_topic and config.get("message.timestamp.type") == "CreateTime":
        problem = f"In `{topic}`, a producer with a wrong clock can make an edit lose"
        yield "warn", f"{problem}. Set message.timestamp.type=LogAppendTime."
    wanted = settings.ttl_seconds * 1000
    if topic == settings.verdicts_topic and 0 <= int(config.get("retention.ms", -1)) < wanted:
        problem = f"`{topic}` keeps too little to rebuild the cache from"
        yield "warn", f"{problem}. Set retention.ms={wanted}."


def _redis(settings: Settings) -> Iterator[Finding]:
    with closing(VerdictStore(settings)) as store:
        servers = store.describe_servers()
        yield "ok", f"Redis answers at {without_secrets(settings.redis)}"
    for info in servers:
        limit = info.get("maxmemory", 0)
        if info.get("role") == "slave":
            yield "FAIL", "This Redis is a replica. Give the master's address, or Sentinel's."
        if limit and info["maxmemory_policy"] != "noeviction":
            problem = "When it is full, Redis will drop verdicts and deletion markers"
            yield "warn", f"{problem}. Set maxmemory-policy noeviction."
        elif limit and info["used_memory"] >= limit:
            yield "FAIL", "Redis is full. Raise maxmemory, or lower FEEDSIFT_TTL_SECONDS."


def _model(settings: Settings) -> Iterator[Finding]:
    async def try_out() -> str:
        async with open_engine(settings) as engine:
            model = Model(engine, await engine.card(), 1)
            for part in model.card.parts:
                await model.check(part)
            return model.card.full_name

    prepare_local_engine(settings)
    where = without_secrets(settings.triton) if settings.engine == "triton" else "this machine"
    yield "ok", f"Model {asyncio.run(try_out())} answers on {where}"
