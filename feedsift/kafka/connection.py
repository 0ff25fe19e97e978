"""The options of every Kafka client, and errors that name the broker."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kafka import errors as kafka_errors

from feedsift.errors import FeedsiftError, Unavailable
from feedsift.settings import Settings, without_secrets

MAX_MESSAGE_BYTES = 16 * 2**20


def client_options(settings: Settings) -> dict[str, Any]:
    options = {
        "bootstrap_servers": [server.strip() for server in settings.kafka.split(",")],
        "client_id": "feedsift",
        "bootstrap_timeout_ms": int(settings.connect_seconds * 1000),
        "request_timeout_ms": int(settings.connect_seconds * 1000),
        "reconnect_backoff_max_ms": 2000,
        "security_protocol": settings.kafka_security_protocol,
    }
    if "SSL" in settings.kafka_security_protocol:
        options["ssl_context"] = tls = ssl.create_default_context(cafile=settings.kafka_ca_file)
        if settings.kafka_cert_file:
            tls.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file)
    if "SASL" in settings.kafka_security_protocol:
        if settings.kafka_username is None or settings.kafka_password is None:
            raise FeedsiftError("SASL needs FEEDSIFT_KAFKA_USERNAME and FEEDSIFT_KAFKA_PASSWORD")
        options |= {
            "sasl_mechanism": settings.kafka_sasl_mechanism,
            "sasl_plain_username": settings.kafka_username,
            "sasl_plain_password": settings.kafka_password.get_secret_value(),
        }
    return options


@contextmanager
def translate_errors(settings: Settings) -> Iterator[None]:
    """Turns the client's errors into one that names the broker."""
    try:
        yield
    except (kafka_errors.KafkaError, OSError) as error:
        raise unavailable_error(settings, error) from error


def unavailable_error(settings: Settings, error: Exception) -> Unavailable:
    return Unavailable(
        f"Kafka at {without_secrets(settings.kafka)} cannot be used ({error}). "
        "Set FEEDSIFT_KAFKA to your broker, or start a local one with `feedsift up`."
    )
