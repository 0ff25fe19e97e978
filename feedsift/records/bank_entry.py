"""A record of the banks topic."""

from pydantic import ConfigDict, Field

from .versioned import VersionedRecord

BANK_NAME = r"^[a-z0-9][a-z0-9_.-]{0,63}$"


class Entry(VersionedRecord):
    """A claim, a picture, both, or a decided post. It holds them whole, for any later encoder."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    bank: str = Field(pattern=BANK_NAME)
    id: str = Field(min_length=1, max_length=256)
    claim: str | None = Field(None, max_length=4096)
    title: str | None = Field(None, max_length=4096)
    rating: str | None = Field(None, max_length=1024)
    url: str | None = Field(None, max_length=4096)
    # A small JPEG.
    picture: bytes | None = None
    # Whether `id` is that of a post on this site, whose erasure then removes the entry.
    is_a_post: bool = False
    # For a decided post: its words and those of the copies that it settled, and its images.
    wordings: tuple[str, ...] = ()
    image_urls: tuple[str, ...] = ()
    # Vectors save a worker minutes at its start. Those of other encoders are computed again.
    encoders: str | None = None
    claim_vector: bytes | None = None
    picture_vector: bytes | None = None

    @property
    def key(self) -> bytes:
        return entry_key(self.bank, self.id)

    @property
    def text(self) -> str:
        return " ".join(filter(None, (self.claim, self.title)))

    def to_json(self) -> bytes:
        return self.model_dump_json(exclude_none=True).encode()


def entry_key(bank: str, entry_id: str) -> bytes:
    return f"{bank}/{entry_id}".encode()
