"""OAuth and Amazon's IAM, through a proxy that asks for the login."""

import base64
import json

import pytest
from aiohttp import web

from feedsift.errors import FeedsiftError, Unavailable
from feedsift.kafka.topics import ensure_topics
from feedsift.settings import Settings
from tests.support import servers
from tests.support.sasl import Login
from tests.support.services import Site


class TokenServer(Site):
    async def answer(self, request):
        if request.headers["Authorization"] != f"Basic {base64.b64encode(b'id:secret').decode()}":
            return web.Response(status=401)
        assert dict(await request.post()) == {"grant_type": "client_credentials", "scope": "kafka"}
        return web.json_response({"access_token": "good", "expires_in": 3600})


def log_in(address, mechanism, protocol="SASL_PLAINTEXT", **values):
    values |= {"kafka_security_protocol": protocol, "kafka_sasl_mechanism": mechanism}
    ensure_topics(Settings(kafka=address, connect_seconds=2, **values), "posts")


def test_oauth_takes_its_token_from_a_server_or_a_file(tmp_path):
    login = Login("OAUTHBEARER", lambda sent: b"auth=Bearer good\1pool=a\1" in sent)
    with TokenServer() as site, servers.evicting_broker(tmp_path, login=login) as (address, _):
        common = {"kafka_oauth_extensions": {"pool": "a"}}
        client = common | {"kafka_oauth_token_url": site.url, "kafka_oauth_scope": "kafka"}
        for _ in range(2):
            log_in(address, "OAUTHBEARER", kafka_username="id", kafka_password="secret", **client)
        assert len(site.requests) == 1
        with pytest.raises(Unavailable, match=r"gave no token.*The login failed"):
            log_in(address, "OAUTHBEARER", kafka_username="id", kafka_password="wrong", **client)

        (file := tmp_path / "token").write_text("expired\n")
        with pytest.raises(Unavailable, match="The login failed"):
            log_in(address, "OAUTHBEARER", kafka_oauth_token_file=file, **common)
        file.write_text("good\n")
        log_in(address, "OAUTHBEARER", kafka_oauth_token_file=file, **common)


def test_msk_gets_a_request_that_is_signed_with_the_aws_credentials(tmp_path, tls, monkeypatch):
    aws = {"ACCESS_KEY_ID": "key", "SECRET_ACCESS_KEY": "secret", "EC2_METADATA_DISABLED": "true"}
    for name, value in (aws | {"DEFAULT_REGION": "eu-west-1"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    requests = []

    def accepts(sent):
        requests.append(json.loads(sent[sent.index(b'{"') : sent.rindex(b"}") + 1]))
        return True

    login = Login("AWS_MSK_IAM", accepts, answer=b"{}")
    with servers.evicting_broker(tmp_path, tls[0], login) as (address, _):
        log_in(address, "AWS_MSK_IAM", "SASL_SSL", kafka_ca_file=tls[1])
        with pytest.raises(FeedsiftError, match="SASL_SSL"):
            log_in(address, "AWS_MSK_IAM")
    credential = requests[0]["x-amz-credential"]
    assert credential.startswith("key/") and "/eu-west-1/kafka-cluster/" in credential
