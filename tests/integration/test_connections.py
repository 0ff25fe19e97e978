"""TLS, passwords, Sentinel, Cluster and replicas, against real servers."""

import asyncio
import contextlib
import signal

import pytest
from redis import Redis

from feedsift import AsyncClient, Client, Unavailable
from feedsift.stack.processes import LOOPBACK, Service, free_ports
from tests.support import servers
from tests.support.network import Proxy
from tests.support.rig import eventually, run
from tests.support.sasl import plain_login

SECRET = "hunter2-s3cret"


def read_with_asyncio(rig, post_id):
    async def read():
        async with AsyncClient(settings=rig.settings) as client:
            await client.follow()
            listed = {verdict.id for verdict in (await client.list()).verdicts}
            return (await client.get_many([post_id, "unknown"]))[0].id in listed

    return asyncio.run(read())


def judge_some(rig, prefix="p"):
    ids = [f"{prefix}{n}" for n in range(30)]
    rig.send(*map(rig.post, ids))
    eventually(lambda: all(rig.store.read(ids)))
    return ids


def test_every_connection_can_use_tls_and_passwords_and_no_secret_is_logged(
    make_rig, triton, tls, tmp_path
):
    context, authority = tls
    with (
        servers.evicting_broker(tmp_path, context, plain_login("moderation", SECRET)) as (kafka, _),
        servers.start_redis(tmp_path, "--requirepass", SECRET) as redis,
        Proxy(redis.port, tls=context) as to_redis,
        Proxy(triton.ports.http, tls=context) as to_http,
        Proxy(triton.ports.grpc, tls=context) as to_grpc,
        make_rig(
            kafka=kafka,
            kafka_security_protocol="SASL_SSL",
            kafka_username="moderation",
            kafka_password=SECRET,
            kafka_ca_file=authority,
            redis=f"rediss://:{SECRET}@{LOOPBACK}:{to_redis.port}?ssl_ca_certs={authority}",
            triton_ca_file=authority,
        ) as rig,
    ):
        for scheme, proxy in (("https", to_http), ("grpcs", to_grpc)):
            with rig.worker(triton=f"{scheme}://{LOOPBACK}:{proxy.port}") as worker:
                judge_some(rig, scheme)
            assert SECRET not in worker.log.read_text()
        assert read_with_asyncio(rig, "grpcs29")
        mistakes = {"TLS failed": {"kafka_ca_file": ""}}
        mistakes["The login failed"] = {"kafka_password": f"{SECRET}!"}
        for cause, wrong in mistakes.items():
            done = rig.run("produce", "-", input="", connect_seconds=3, **wrong)
            assert (done.returncode, "cannot be used" in done.stderr) == (2, True)
            assert cause in done.stderr and "start a local one" not in done.stderr
            assert SECRET not in done.stderr


@pytest.mark.parametrize(
    "form",
    [
        "redis://:{}@{}",
        "redis+cluster://:{}@{}",
        "redis+sentinel://:{}@{}/m",
        "bad://u:{}@{}",
        "redis://{1}?password={0}",
    ],
)
def test_no_error_shows_a_redis_password(form):
    address = form.format(SECRET, f"{LOOPBACK}:{free_ports(1)[0]}")
    done = run("verdict", "a", "--redis", address)
    assert (done.returncode, LOOPBACK in done.stderr, SECRET in done.stderr) == (2, True, False)


def test_a_three_node_cluster(make_rig, tmp_path):
    with contextlib.ExitStack() as stack:
        url, nodes = stack.enter_context(servers.redis_cluster(tmp_path, masters=3))
        rig = stack.enter_context(make_rig(redis=url))
        rig.worker()
        ids = judge_some(rig)
        assert all(node.dbsize() for node in nodes)
        assert len(rig.run("verdict", *ids).stdout.splitlines()) == 30
        assert sum(map(len, rig.store.scan())) == 30
        client = Client(settings=rig.settings)
        assert {verdict.id for verdict in client.list().verdicts} == set(ids)
        assert read_with_asyncio(rig, ids[0])
        following = client.follow()
        rig.send(rig.post("queued", 1))
        assert next(following).id == "queued"
        assert "queued" in {verdict.id for verdict in client.queue().verdicts}


def test_a_sentinel_failover(make_rig, tmp_path):
    login = ("--requirepass", SECRET, "--masterauth", SECRET, "--repl-diskless-sync-delay", "0")
    with contextlib.ExitStack() as stack:
        enter = stack.enter_context
        master = enter(servers.start_redis(tmp_path / "a", *login))
        replica = enter(
            servers.start_redis(tmp_path / "b", *login, "--replicaof", LOOPBACK, str(master.port))
        )
        eventually(
            lambda: (
                Redis(LOOPBACK, replica.port, password=SECRET).info()["master_link_status"] == "up"
            )
        )
        (port,) = free_ports(1)
        (config := tmp_path / "sentinel.conf").write_text(
            f"bind {LOOPBACK}\nport {port}\nsentinel monitor m {LOOPBACK} {master.port} 1\n"
            f"sentinel auth-pass m {SECRET}\nsentinel down-after-milliseconds m 1000\n"
        )
        command = [master.process.args[0], config, "--sentinel"]
        enter(servers.listening(Service("sentinel", command, tmp_path / "sentinel.log"), port))
        rig = enter(make_rig(redis=f"redis+sentinel://:{SECRET}@{LOOPBACK}:{port}/m"))
        worker = rig.worker()
        judge_some(rig)
        master.stop(signal.SIGKILL)
        rig.send(rig.post("after"))
        rig.wait_for_commits(31)
        assert rig.cached("after")["image"] == "used"
        assert read_with_asyncio(rig, "after")
        assert SECRET not in worker.log.read_text()


def test_triton_replicas_share_the_work_and_one_may_die(make_rig, triton, repository, tmp_path):
    with servers.start_triton(repository, tmp_path, "tiny") as second:
        rig = make_rig(triton=f"{triton.url},{second.url}")
        rig.worker(batch_size=2)
        before = [servers.inferences(server) for server in (triton, second)]
        judge_some(rig)
        assert all(
            servers.inferences(s) > n + 5 for s, n in zip((triton, second), before, strict=True)
        )
        second.stop(signal.SIGKILL)
        judge_some(rig, "later")
        assert rig.records("dead") == []


def test_the_client_tells_a_miss_from_an_outage(redis):
    with Client(redis.url) as client:
        assert (client.get("nothing"), client.get_many([])) == (None, [])
    with pytest.raises(Unavailable), Client(f"{LOOPBACK}:{free_ports(1)[0]}") as client:
        client.get("nothing")
