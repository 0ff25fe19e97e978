"""Decodes Avro, Protobuf and JSON Schema records, with the schemas of a Schema Registry."""

import io
from collections.abc import Callable
from typing import Any

import orjson
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.common._httpx_compat import httpx
from confluent_kafka.schema_registry.common.serde import SchemaId
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.schema_registry.json_schema import JSONDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from google.protobuf.empty_pb2 import Empty
from google.protobuf.json_format import MessageToDict
from google.protobuf.message_factory import GetMessageClass

from feedsift.errors import BadPost, Unavailable
from feedsift.settings import Settings, without_secrets

# A record starts with a zero and four bytes of its schema's id.
_HEADER_BYTES = 5
_NO_SUCH_SCHEMA = 40403
# A record is read with the schema that it names, whichever subject that is filed under.
_NO_SUBJECT = {"subject.name.strategy": lambda *_: None}

_Decode = Callable[[bytes], Any]


class Registry:
    def __init__(self, settings: Settings) -> None:
        self._url = settings.schema_registry or ""
        options = {"url": self._url, "timeout": settings.connect_seconds, "max.retries": 0}
        if settings.schema_registry_ca_file:
            options["ssl.ca.location"] = str(settings.schema_registry_ca_file)
        self._client = SchemaRegistryClient(options)
        self._decoders: dict[bytes, _Decode] = {}

    def knows_schema_of(self, raw: bytes) -> bool:
        """If so, `decode` makes no request."""
        return raw[:_HEADER_BYTES] in self._decoders

    def decode(self, raw: bytes) -> Any:
        """Gives what JSON could hold. Raises `Unavailable` if the registry is at fault."""
        header = raw[:_HEADER_BYTES]
        try:
            decode = self._decoders.get(header) or self._decoder(int.from_bytes(header))
            value = decode(raw)
            self._decoders[header] = decode
            return orjson.loads(orjson.dumps(value, default=str))
        except (SchemaRegistryError, httpx.HTTPError) as error:
            if getattr(error, "error_code", None) == _NO_SUCH_SCHEMA:
                raise BadPost(f"the registry has no schema {int.from_bytes(header)}") from None
            address = without_secrets(self._url)
            raise Unavailable(
                f"the Schema Registry at {address} cannot be used ({error})"
            ) from None
        except Exception as error:  # The three decoders raise many types on damaged records.
            raise BadPost(f"the record does not fit its schema ({type(error).__name__})") from None

    def _decoder(self, schema_id: int) -> Any:
        match self._client.get_schema(schema_id).schema_type:
            case "PROTOBUF":
                # The client caches by id alone, and must be asked for this schema in another form.
                return _AnyProtobuf(SchemaRegistryClient(self._client.config()), schema_id).decode
            case "JSON":
                return JSONDeserializer(None, schema_registry_client=self._client, conf=_NO_SUBJECT)
            case _:
                return AvroDeserializer(self._client, conf=_NO_SUBJECT)


class _AnyProtobuf(ProtobufDeserializer):  # type: ignore[misc]
    """The library wants a generated class. This makes one from the schema that a record names."""

    def __init__(self, client: Any, schema_id: int) -> None:
        super().__init__(Empty, schema_registry_client=client)
        file, self._pool = self._get_parsed_schema(client.get_schema(schema_id, fmt="serialized"))
        self._file = self._pool.FindFileByName(file.name)

    def decode(self, raw: bytes) -> Any:
        payload = (schema_id := SchemaId("PROTOBUF")).from_bytes(io.BytesIO(raw))
        descriptor = self._get_message_desc(self._pool, self._file, schema_id.message_indexes)
        message = GetMessageClass(descriptor).FromString(payload.read())
        return MessageToDict(message, preserving_proto_field_name=True)
