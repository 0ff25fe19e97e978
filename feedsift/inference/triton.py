"""Runs the graphs on Triton, over HTTP or gRPC."""

import asyncio
import re
import ssl
from contextlib import suppress
from importlib import import_module
from itertools import count
from typing import Any

import aiohttp
import numpy as np
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from feedsift.errors import InferenceFailed, Unavailable
from feedsift.model_repo.backend.splitting import Tensors
from feedsift.settings import Settings

from .card import Card, Part, parse_card
from .replicas import Endpoint, parse_address, resolve

REQUEST_SECONDS = 120

_OUTPUTS = {"title": ("logits", "context"), "image": ("logits",), "card": ("card",)}
_NOT_LOADED = re.compile(r"unknown model|not ready|not at ready state|no available versions")
_NO_ANSWER = ("StatusCode.UNAVAILABLE", "StatusCode.DEADLINE_EXCEEDED", "502", "503", "504")


class TritonEngine:
    """Spreads requests over the replicas that are ready. `card` finds out which those are."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        urls = map(parse_address, settings.triton.split(","))
        # Until a name has been looked up, the client library gets the name itself.
        self._endpoints = {url: {Endpoint(url, url.netloc)} for url in urls}
        self._replicas: dict[Endpoint, _Replica] = {}
        self._ready: list[_Replica] = []
        self._turns = count()

    async def card(self) -> Card:
        replicas = await self._discover()
        answers = await asyncio.gather(
            *(replica.card(self._settings.model) for replica in replicas), return_exceptions=True
        )
        cards = [answer for answer in answers if isinstance(answer, Card)]
        if not cards:
            raise next(answer for answer in answers if isinstance(answer, BaseException))
        newest = max(cards, key=lambda card: card.version)
        self._ready = [r for r, card in zip(replicas, answers, strict=True) if card == newest]
        return newest

    async def run(self, card: Card, part: Part, inputs: Tensors) -> Tensors:
        ready = [replica for replica in self._ready if replica.answers(card)]
        if not ready:
            raise Unavailable(f"Triton no longer serves {card.full_name}")
        first = next(self._turns) % len(ready)
        *others, last = sorted(ready[first:] + ready[:first], key=lambda replica: replica.busy)
        request = (card.name, part, str(card.version), inputs, REQUEST_SECONDS)
        for replica in others:
            # An input is at fault only if no replica can take it.
            with suppress(InferenceFailed):
                return await replica.infer(*request)
        return await last.infer(*request)

    async def close(self) -> None:
        for replica in self._replicas.values():
            await replica.client.close()

    async def _discover(self) -> "list[_Replica]":
        """Connects to the servers that the addresses now stand for, and leaves the others."""
        for url, known in self._endpoints.items():
            self._endpoints[url] = await resolve(url, self._settings.connect_seconds) or known
        current = set().union(*self._endpoints.values())
        for endpoint in current - self._replicas.keys():
            self._replicas[endpoint] = _Replica(endpoint, self._settings)
        for endpoint in self._replicas.keys() - current:
            # Closing cancels a replica's requests, so one that is still in use stays for now.
            if not self._replicas[endpoint].busy and self._replicas[endpoint] not in self._ready:
                await self._replicas.pop(endpoint).client.close()
        return [self._replicas[endpoint] for endpoint in current]


class _Replica:
    def __init__(self, endpoint: Endpoint, settings: Settings) -> None:
        url = endpoint.url
        self._address = url.geturl().removeprefix("http://")
        self._card_timeout = settings.connect_seconds
        self._card: Card | None = None
        self.busy = 0
        options: dict[str, Any] = {"ssl": url.scheme in ("https", "grpcs")}
        self._headers = {}
        if url.scheme in ("http", "https"):
            # Otherwise Triton gzips its answers, which costs more than a small graph.
            self._headers = {"Accept-Encoding": "identity"}
            self._api = import_module("tritonclient.http.aio")
            options |= {
                "conn_timeout": REQUEST_SECONDS,
                "ssl_context": ssl.create_default_context(cafile=settings.triton_ca_file),
            }
        else:
            self._api = import_module("tritonclient.grpc.aio")
            options["root_certificates"] = settings.triton_ca_file
            options["channel_args"] = [
                ("grpc.max_send_message_length", -1),
                ("grpc.max_receive_message_length", -1),
                ("grpc.max_reconnect_backoff_ms", 2000),
                # The certificate, and any proxy, know the server by its name and not its IP.
                ("grpc.default_authority", url.netloc),
            ]
        address = endpoint.target + url.path.rstrip("/")
        self.client = self._api.InferenceServerClient(address, **options)

    def answers(self, card: Card) -> bool:
        return self._card is not None and self._card.full_name == card.full_name

    async def card(self, model: str) -> Card:
        known = self._card.full_name if self._card else ""
        try:
            # The card holds the whole tokenizer, so it is sent only when it has changed.
            inputs = {"known": np.array([known.encode()], dtype=object)}
            answer = (await self.infer(model, "card", "", inputs, self._card_timeout))["card"][0]
        except InferenceFailed as error:
            raise self._not_answering(error) from error
        if answer:
            self._card = parse_card(answer)
        assert self._card is not None
        return self._card

    async def infer(
        self, model: str, part: str, version: str, inputs: Tensors, seconds: float
    ) -> Tensors:
        tensors = [
            self._api.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
            for name, array in inputs.items()
        ]
        for tensor, array in zip(tensors, inputs.values(), strict=True):
            tensor.set_data_from_numpy(array)
        self.busy += 1
        try:
            async with asyncio.timeout(seconds):
                result = await self.client.infer(
                    f"{model}_{part}", tensors, version, headers=dict(self._headers)
                )
        except InferenceServerException as error:
            if _NOT_LOADED.search(error.message()):
                raise Unavailable(
                    f"Triton at {self._address} has no model `{model}` ready. Start it with "
                    f"`feedsift serve --model {model}`. ({error.message()})"
                ) from error
            if error.status() not in _NO_ANSWER:
                raise InferenceFailed(error.message()) from error
            raise self._not_answering(error) from error
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise self._not_answering(error) from error
        finally:
            self.busy -= 1
        return {name: result.as_numpy(name) for name in _OUTPUTS.get(part, ("values",))}

    def _not_answering(self, error: Exception) -> Unavailable:
        reason = str(error) or type(error).__name__
        return Unavailable(
            f"Triton at {self._address} is not answering ({reason}). "
            "Set FEEDSIFT_TRITON to your server, or start one with `feedsift serve`."
        )
