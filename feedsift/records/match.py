"""What a post repeats."""

import re
from typing import Literal

from pydantic import BaseModel, ConfigDict

# The bank in which decided posts are kept, so that their copies can be found.
DECISIONS = "decisions"
# Ratings are free text. Whatever is not plainly one of these sends a post to a moderator.
_RATED_TRUE = re.compile(
    r"(?:mostly[ _-]?)?(?:true|correct|accurate)|correct attribution|real|legit|verdader[oa]|cierto"
    r"|verdadeiro|vrai|wahr|richtig|vero|waar|prawda|doğru|правда|صحيح"
)


class Match(BaseModel):
    """For a `copy`, `entry` is the decided post's id, and `rating` the label that it was given."""

    model_config = ConfigDict(frozen=True)

    bank: str
    entry: str
    kind: Literal["image", "claim", "copy"]
    score: float
    rating: str | None = None
    url: str | None = None

    @property
    def accuses(self) -> bool:
        rating = (self.rating or "").casefold().strip(" .!")
        return self.kind != "copy" and not _RATED_TRUE.fullmatch(rating)
