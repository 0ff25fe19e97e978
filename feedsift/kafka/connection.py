"""The options of every Kafka client, and errors that say what to fix."""

import logging
import ssl
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, cast

from kafka import KafkaAdminClient
from kafka import errors as kafka_errors

from feedsift.errors import Unavailable
from feedsift.settings import Settings, without_secrets

from .login import login_options

_LOGIN_ERRORS = (
    kafka_errors.SaslAuthenticationFailedError,
    kafka_errors.UnsupportedSaslMechanismError,
    kafka_errors.IllegalSaslStateError,
)


def client_options(settings: Settings) -> dict[str, Any]:
    return {
        "bootstrap_servers": [server.strip() for server in settings.kafka.split(",")],
        "client_id": "feedsift",
        "bootstrap_timeout_ms": int(settings.connect_seconds * 1000),
        "request_timeout_ms": int(settings.connect_seconds * 1000),
        "reconnect_backoff_max_ms": 2000,
        # By default, partitions that are added to a topic would go unnoticed for five minutes.
        "metadata_max_age_ms": int(settings.connect_seconds * 1000),
        **login_options(settings),
    }


@contextmanager
def open_admin(settings: Settings) -> Iterator[KafkaAdminClient]:
    """Kafka's errors inside the block become `Unavailable`."""
    with translate_errors(settings), closing(KafkaAdminClient(**client_options(settings))) as admin:
        yield admin


@contextmanager
def translate_errors(settings: Settings) -> Iterator[None]:
    """Turns kafka-python's errors into `Unavailable`."""
    try:
        yield
    except (kafka_errors.KafkaError, OSError) as error:
        raise unavailable_error(settings, error) from error


def unavailable_error(settings: Settings, error: Exception) -> Unavailable:
    """A refused login is `Unavailable` too: a worker waits until it has been put right."""
    if isinstance(error, kafka_errors.KafkaTimeoutError):
        error = _refusals.within(2 * settings.connect_seconds) or error
    reason = str(error)
    if isinstance(error, _LOGIN_ERRORS):
        fix = "The login failed. Check FEEDSIFT_KAFKA_SASL_MECHANISM and its credentials."
    elif isinstance(error, kafka_errors.AuthorizationError):
        fix = "An ACL denies this user access. `feedsift doctor` lists the rights that it lacks."
        # A refused request is quoted whole.
        reason = type(error).__name__ if "Request '" in reason else reason
    elif _is_about_tls(error):
        fix = "TLS failed. Check FEEDSIFT_KAFKA_CA_FILE and FEEDSIFT_KAFKA_SECURITY_PROTOCOL."
    elif isinstance(error, kafka_errors.BrokerResponseError):
        fix = "The broker answered with this error; its log may say more."
    elif "kafka" in settings.model_fields_set:
        fix = "Check that it runs, and FEEDSIFT_KAFKA and FEEDSIFT_KAFKA_SECURITY_PROTOCOL."
    else:
        fix = "Set FEEDSIFT_KAFKA to your broker, or start a local one with `feedsift up`."
    return Unavailable(
        f"Kafka at {without_secrets(settings.kafka)} cannot be used ({reason}). {fix}"
    )


def _is_about_tls(error: object) -> bool:
    """kafka-python passes on only the text of a failed handshake's error."""
    is_wrapped = isinstance(error, kafka_errors.KafkaConnectionError) and "[SSL" in str(error)
    return is_wrapped or isinstance(error, ssl.SSLError)


class _Refusals(logging.Handler):
    """Remembers the last failed login or TLS handshake.

    kafka-python only logs those. It tries again until its time is up, and then raises a timeout.
    """

    def __init__(self) -> None:
        super().__init__()
        self._last: tuple[float, Exception] | None = None

    def emit(self, record: logging.LogRecord) -> None:
        for argument in record.args or ():
            for error in (argument, *getattr(argument, "args", ())):
                if isinstance(error, _LOGIN_ERRORS) or _is_about_tls(error):
                    self._last = time.monotonic(), cast(Exception, error)

    def within(self, seconds: float) -> Exception | None:
        return self._last[1] if self._last and time.monotonic() - self._last[0] < seconds else None


_refusals = _Refusals()
# kafka-python logs every attempt to reconnect. feedsift reports an outage itself, once in a while.
_kafka_log = logging.getLogger("kafka")
_kafka_log.setLevel(logging.ERROR)
_kafka_log.addHandler(_refusals)
_kafka_log.propagate = False
