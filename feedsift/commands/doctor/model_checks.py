"""Whether the model answers."""

import asyncio
from collections.abc import Iterator

from feedsift.inference.engines import open_engine
from feedsift.inference.model import Model
from feedsift.settings import Settings, without_secrets
from feedsift.stack.shipped_models import prepare_local_engine

from .finding import Finding


def check_model(settings: Settings) -> Iterator[Finding]:
    async def try_out() -> str:
        async with open_engine(settings) as engine:
            model = Model(engine, await engine.card(), 1)
            for part in model.card.parts:
                await model.check(part)
            return model.card.full_name

    prepare_local_engine(settings)
    where = without_secrets(settings.triton) if settings.engine == "triton" else "this machine"
    yield "ok", f"Model {asyncio.run(try_out())} answers on {where}"
