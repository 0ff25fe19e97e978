"""The header that every record on a topic starts with."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class VersionedRecord(BaseModel):
    """An immutable record that is stored as JSON, with its format's version under `schema`."""

    model_config = ConfigDict(frozen=True, serialize_by_alias=True, validate_by_name=True)

    schema_version: Literal[1] = Field(default=1, alias="schema")

    def to_json(self) -> bytes:
        return self.model_dump_json().encode()
