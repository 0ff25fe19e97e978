"""TLS, passwords, Sentinel, Cluster and replicas, against real servers."""

import asyncio
import contextlib
import signal
import ssl

import pytest
import trustme
from redis import Redis

from feedsift import AsyncClient, Client, Unavailable
from feedsift.stack.processes import LOOPBACK, Service, free_ports
from tests.support import servers
from tests.support.network import Proxy
from tests.support.rig import eventually, run

SECRET = "hunter2-s3cret"


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    """A server's context, and the file of the authority that signed it."""
    authority, path = trustme.CA(), tmp_path_factory.mktemp("tls") / "ca.pem"
    authority.cert_pem.write_to_path(path)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.set_alpn_protocols(["h2", "http/1.1"])
    authority.issue_cert(LOOPBACK).configure_cert(context)
    return context, path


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
        servers.evicting_broker(tmp_path, context, ("moderation", SECRET)) as (kafka, _),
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
        for wrong in ({"kafka_ca_file": ""}, {"kafka_password": f"{SECRET}!"}):
            done = rig.run("produce", "-", input="", connect_seconds=1, **wrong)
            assert (done.returncode, "cannot be used" in done.stderr) == (2, True)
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
        ports = free_ports(6)
        nodes = []
        for index, (port, bus) in enumerate(zip(ports[:3], ports[3:], strict=True)):
            options = ("--cluster-enabled", "yes", "--cluster-port", str(bus))
            stack.enter_context(servers.start_redis(tmp_path / str(index), *options, port=port))
            nodes.append(node := Redis(LOOPBACK, port))
            node.execute_command(
                "CLUSTER ADDSLOTS", *range(16384 * index // 3, 16384 * (index + 1) // 3)
            )
            node.execute_command("CLUSTER MEET", LOOPBACK, ports[0], ports[3])
        eventually(lambda: all(node.cluster("info")["cluster_state"] == "ok" for node in nodes))
        rig = stack.enter_context(make_rig(redis=f"redis+cluster://{LOOPBACK}:{ports[0]}"))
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
