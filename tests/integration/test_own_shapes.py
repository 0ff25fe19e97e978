"""Whole posts, in a site's own shape, from its topic to every way of reading a verdict."""

import json
from datetime import UTC, datetime

import pytest
from aiohttp import web
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from feedsift.records.post import Deletion
from tests.support.registry import Registry
from tests.support.rig import eventually
from tests.support.verdicts import verdict_of

FIELDS = {"id": "pk", "title": "text", "images": "media[].url", "author": "user.name"}


def change(op, number, **row):
    row = {"pk": number, **row}
    event = {"op": op, "before": row if op == "d" else None, "after": None if op == "d" else row}
    return json.dumps({"pk": number}), json.dumps(event).encode()


def test_a_debezium_topic_is_read_as_it_is_and_never_written_to(make_rig):
    rig = make_rig()
    late = rig.host.url("late/1?after=3")
    media = [{"url": url} for url in (rig.host.url("image/0"), rig.host.url("status/404"), late)]
    rig.send(
        change("c", 1, text="my old bird", media=media, user={"name": "a name"}),
        change("c", 2, media=media[:1]),
        change("c", 3, text="my old cat"),
        change("d", 3),
        ('{"pk": 3}', None),
    )
    hints = rig.run("doctor", "--sample", "20", fields={"id": "pk"})
    assert hints.returncode == 1
    assert "`media[].url` looks like images" in hints.stdout
    assert "`text` looks like text" in hints.stdout
    mapped = rig.run("doctor", "--sample", "20", fields=FIELDS)
    assert (mapped.returncode, "warn" in mapped.stdout, late in mapped.stdout) == (0, False, True)

    with rig.worker(fields=FIELDS) as worker:
        rig.wait_for_commits(5)
        assert "key is not" not in worker.log.read_text()
    first = rig.client.get("1")
    assert (first.post.author, len(first.post.images)) == ("a name", 3)
    assert (first.image_statuses, first.image_index) == (("used", "gone", "gone"), 0)
    assert (rig.client.get("2").image, rig.client.get("3")) == ("used", None)

    assert rig.run("rescore", "--images-only", fields=FIELDS).returncode == 0
    again = rig.client.get("1")
    assert (again.image_statuses, again.revision) == (("used", "gone", "used"), first.revision)
    assert (again.image_index, len(rig.records("posts"))) == (2, 5)


def protobuf_class():
    file = text_format.Parse(
        """name: "post.proto" syntax: "proto3"
        message_type { name: "Other" }
        message_type { name: "Post"
          field { name: "post_id" number: 1 type: TYPE_INT64 label: LABEL_OPTIONAL }
          field { name: "title" number: 2 type: TYPE_STRING label: LABEL_OPTIONAL } }""",
        descriptor_pb2.FileDescriptorProto(),
    )
    (pool := descriptor_pool.DescriptorPool()).Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Post"))


def test_avro_protobuf_and_json_schema_come_through_a_registry_that_is_waited_for(rig):
    columns = [("post_id", "long"), ("title", "string")]
    columns += [("created_utc", {"type": "long", "logicalType": "timestamp-millis"})]
    avro = {"type": "record", "name": "P", "fields": [{"name": n, "type": t} for n, t in columns]}
    made, proto = datetime(2027, 1, 1, tzinfo=UTC), protobuf_class()
    options = {"subject.name.strategy": lambda *_: "posts-value"}
    with Registry() as registry:
        client, topic = (
            SchemaRegistryClient({"url": registry.url}),
            SerializationContext("t", "value"),
        )
        values = [
            AvroSerializer(client, json.dumps(avro), conf=options)(
                {"post_id": 1, "title": "my old cat", "created_utc": made}, topic
            ),
            ProtobufSerializer(proto, client, options)(proto(post_id=2, title="my old dog"), topic),
            JSONSerializer('{"title": "P", "type": "object"}', client, conf=options)(
                {"post_id": 3, "title": "my old bird"}, topic
            ),
        ]
        registry.failures = [
            web.json_response({"error_code": 500, "message": "busy"}, status=500) for _ in range(4)
        ]
        rig.send(*((str(n), value) for n, value in enumerate(values, 1)))
        rig.send(("4", b"\0\0\0\0\x63junk"), ("5", values[0][:7]))
        rig.worker(schema_registry=registry.url, fields={"id": "post_id"})
        rig.wait_for_commits(5)
    verdicts = rig.client.get_many(["1", "2", "3"])
    assert [v.post.title for v in verdicts] == ["my old cat", "my old dog", "my old bird"]
    assert verdicts[0].post.created_utc == made.timestamp()
    reasons = sorted(letter["reason"] for letter in rig.dead_letters())
    assert ["does not fit" in reasons[0], "no schema 99" in reasons[1]] == [True, True]


def test_a_deleted_account_takes_its_posts_along_also_those_that_come_late(rig):
    rig.worker()
    rig.send(*(rig.post(f"p{n}", image=None, author=f"name {n % 2}") for n in range(6)))
    rig.send(rig.post("slow", image="held/0", author="name 0"))
    eventually(lambda: len(rig.client.list(author="name 0").verdicts) == 3)
    gone = Deletion.of_author("name 0")
    rig.send((gone.id, gone.to_json()))
    eventually(lambda: not rig.client.list(author="name 0").verdicts)
    rig.host.released.set()
    rig.wait_for_commits(8)
    assert sorted(v.id for v in rig.client.list().verdicts) == ["p1", "p3", "p5"]
    assert {v["id"] for v in rig.published() if v.get("deleted")} == {"p0", "p2", "p4", "slow"}


def test_the_full_image_stands_in_for_a_thumbnail_that_fails(rig):
    rig.worker()
    fallback = {"image_fallback": rig.host.url("image/0"), "created_utc": 1_700_000_000}
    rig.send(rig.post("p", image="status/404", **fallback))
    assert rig.verdict("p")["image"] == "used"


@pytest.mark.parametrize("permalink", ["https://www.site.test/t/7/", "/r/pics/comments/other/t"])
def test_a_stored_permalink_finds_its_verdict(rig, permalink):
    rig.store.write([verdict_of("other"), verdict_of("p", permalink=permalink)])
    short = permalink.removeprefix("https://www.").rstrip("/")
    assert [v.id for v in rig.client.get_many([permalink, short, "other"])] == ["p", "p", "other"]
    rig.store.write([verdict_of("p", offset=1, permalink="https://site.test/moved")])
    assert getattr(rig.client.get(permalink), "id", None) != "p"
