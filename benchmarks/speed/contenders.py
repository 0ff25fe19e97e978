"""How each consumer is installed and started."""

import json
import sys
from pathlib import Path

from feedsift.inference.repository import Repository
from feedsift.settings import Settings
from feedsift.stack.environments import Environment
from feedsift.stack.processes import Service, feedsift_command

from .rig import Contender

PEERS = {"arroyo": "sentry-arroyo==2.48.0", "quix": "quixstreams==3.28.1"}
_JOB_NEEDS = [
    "orjson",
    "pillow",
    "redis[hiredis]",
    "requests",
    "tokenizers<1",
    "tritonclient[http]",
]


def worker(settings: Settings, host: str, log: Path) -> Service:
    """With the default settings, but for addresses."""
    names = settings.model_fields_set - {"model_repo"}
    env = {f"FEEDSIFT_{name.upper()}": str(getattr(settings, name)) for name in names}
    env["FEEDSIFT_IMAGE_ALLOWED_HOSTS"] = host
    return Service("feedsift", feedsift_command("worker"), log, env, 3)


def peer(name: str, environments: Path, **tuning: float) -> Contender:
    python = _install(environments / name, [PEERS[name], *_JOB_NEEDS])

    def start(settings: Settings, _host: str, log: Path) -> Service:
        card = Repository(settings.repository).require(settings.model)
        (tokenizer := log.with_name("tokenizer.json")).write_text(card.tokenizer)
        options = settings.model_dump(include={"kafka", "redis", "triton", "model", "group"}) | {
            "posts": settings.posts_topic,
            "verdicts": settings.verdicts_topic,
            "tokenizer": str(tokenizer),
            "image_size": card.image_size,
            "session_ms": int(1000 * settings.session_seconds),
            "fetch_wait_ms": int(1000 * settings.kafka_fetch_wait_seconds),
            **tuning,
        }
        script = Path(__file__).parent / "peers" / f"on_{name}.py"
        return Service(name, [python, script, json.dumps(options)], log, grace_seconds=1)

    return start


def _install(folder: Path, packages: list[str]) -> Path:
    environment = Environment(folder)
    if not environment.has(packages):
        environment.create(Path(sys.executable))
        environment.install(packages, f"{packages[0]} could not be installed")
    return environment.python
