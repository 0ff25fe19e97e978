"""The TLS and SASL options of a Kafka client."""

import ssl
import threading
import time
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from kafka.errors import SaslAuthenticationFailedError
from kafka.net.sasl.oauth import AbstractTokenProvider

from feedsift.errors import FeedsiftError
from feedsift.settings import Settings, without_secrets


def login_options(settings: Settings) -> dict[str, Any]:
    """Raises `FeedsiftError` if a setting that the login needs is missing."""
    protocol, mechanism = settings.kafka_security_protocol, settings.kafka_sasl_mechanism
    options: dict[str, Any] = {"security_protocol": protocol}
    if "SSL" in protocol:
        options["ssl_context"] = tls = ssl.create_default_context(cafile=settings.kafka_ca_file)
        if settings.kafka_cert_file:
            tls.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file)
    if "SASL" not in protocol:
        return options
    options["sasl_mechanism"] = mechanism
    if mechanism == "AWS_MSK_IAM":
        _check_aws(protocol)
    elif mechanism == "OAUTHBEARER":
        options["sasl_oauth_token_provider"] = _token_provider(settings)
    else:
        options["sasl_plain_username"], options["sasl_plain_password"] = _credentials(settings)
    return options


def _credentials(settings: Settings) -> tuple[str, str]:
    if settings.kafka_username is None or settings.kafka_password is None:
        raise FeedsiftError("SASL needs FEEDSIFT_KAFKA_USERNAME and FEEDSIFT_KAFKA_PASSWORD")
    return settings.kafka_username, settings.kafka_password.get_secret_value()


def _check_aws(protocol: str) -> None:
    """kafka-python would meet these problems on its own thread, and report only a timeout."""
    if protocol != "SASL_SSL":
        raise FeedsiftError("AWS_MSK_IAM needs FEEDSIFT_KAFKA_SECURITY_PROTOCOL=SASL_SSL")
    try:
        session = import_module("botocore.session").Session()
    except ModuleNotFoundError:
        raise FeedsiftError("AWS_MSK_IAM needs feedsift's `aws` extra") from None
    if not session.get_config_variable("region"):
        raise FeedsiftError("AWS_MSK_IAM needs the cluster's region in AWS_DEFAULT_REGION")


def _token_provider(settings: Settings) -> "_TokenProvider":
    if settings.kafka_oauth_token_file:
        return _TokenProvider(settings, settings.kafka_oauth_token_file)
    if settings.kafka_oauth_token_url is None:
        raise FeedsiftError(
            "OAUTHBEARER needs FEEDSIFT_KAFKA_OAUTH_TOKEN_URL or FEEDSIFT_KAFKA_OAUTH_TOKEN_FILE"
        )
    login = settings.kafka_oauth_token_url, *_credentials(settings), settings.kafka_oauth_scope
    return _TokenProvider(settings, _client_credentials(*login))


class _ClientCredentials:
    """Gets tokens by OAuth's client credentials grant, and keeps each for most of its life."""

    def __init__(self, url: str, client_id: str, secret: str, scope: str | None) -> None:
        self._url, self._login, self._scope = url, (client_id, secret), scope
        self._token, self._renew_at = "", 0.0
        self._lock = threading.Lock()

    def token(self, timeout: float) -> str:
        import requests

        with self._lock:
            if time.monotonic() >= self._renew_at:
                form = {"grant_type": "client_credentials", "scope": self._scope}
                try:
                    response = requests.post(self._url, form, auth=self._login, timeout=timeout)
                    response.raise_for_status()
                    answer = response.json()
                    self._token, seconds = answer["access_token"], answer.get("expires_in", 60)
                    self._renew_at = time.monotonic() + 0.8 * float(seconds)
                except (requests.RequestException, LookupError, TypeError, ValueError) as error:
                    reason = f"{without_secrets(self._url)} gave no token: {type(error).__name__}"
                    raise SaslAuthenticationFailedError(reason) from None
            return self._token


# All Kafka clients of a process share one token.
_client_credentials = cache(_ClientCredentials)


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, settings: Settings, source: Path | _ClientCredentials) -> None:
        self._settings = settings
        self._source = source

    def token(self) -> str:
        if isinstance(self._source, Path):
            # Read at each login, because the platform that writes this file also renews it.
            return self._source.read_text().strip()
        return self._source.token(self._settings.connect_seconds)

    def extensions(self) -> dict[str, str]:
        return self._settings.kafka_oauth_extensions
