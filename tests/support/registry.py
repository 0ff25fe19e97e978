"""A Schema Registry with the calls that Confluent's serialisers and deserialisers make."""

from aiohttp import web

from .services import Site

PROTO_TEXT = 'syntax = "proto3";'


class Registry(Site):
    def __init__(self):
        super().__init__()
        self.schemas = []

    async def answer(self, request):
        if request.method == "POST":
            if (schema := await request.json()) not in self.schemas:
                self.schemas.append(schema)
            return web.json_response({"id": self.schemas.index(schema) + 1, **schema})
        number = request.path.rpartition("/")[2]
        if not request.path.startswith("/schemas/ids/") or int(number) > len(self.schemas):
            return web.json_response({"error_code": 40403, "message": "not found"}, status=404)
        schema = self.schemas[int(number) - 1]
        # A real one gives Protobuf as source text, unless it is asked for the compiled form.
        if schema.get("schemaType") == "PROTOBUF" and request.query.get("format") != "serialized":
            schema = schema | {"schema": PROTO_TEXT}
        return web.json_response(schema)
