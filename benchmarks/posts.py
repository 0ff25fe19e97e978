"""Verdicts on posts of a realistic size, for the benchmarks that need no model."""

import random
import re
import string
import time
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

from feedsift.matching.copies import group_of
from feedsift.reading import read_rows
from feedsift.records.labels import NO_SIGNAL, SIX_WAY
from feedsift.records.post import Post
from feedsift.records.verdict import Action, JudgedPost, Verdict

_BASE_36 = string.digits + string.ascii_lowercase
_BODY_TITLES = 7


class Posts:
    """Titles and subreddits come from a file of posts. The rest is drawn in Reddit's shapes.

    Each post has an author of its own, and no copy. Half have an image, and a quarter a link.
    """

    def __init__(self, file: Path, share_with_body: float = 0, one_subreddit_in: int = 1) -> None:
        self._rows = [row for _, row in read_rows(file)]
        self._subreddits = sorted({row["subreddit"] for row in self._rows})[::one_subreddit_in]
        self._share_with_body = share_with_body
        self._chance, self._offsets = random.Random(0), count(10**7)

    def verdict(self, action: Action, age_seconds: float = 0) -> Verdict:
        chance, post = self._chance, self.post()
        weights = [chance.expovariate(1) ** 2 for _ in SIX_WAY]
        return Verdict(
            id=post.id,
            revision=(int(1000 * (time.time() - age_seconds)), next(self._offsets)),
            model="default-v1-5c0e93ab",
            decided_at=datetime.now(UTC) - timedelta(seconds=age_seconds),
            post=JudgedPost.model_validate(post),
            scores={n: round(w / sum(weights), 7) for n, w in zip(SIX_WAY, weights, strict=True)},
            risk=round(chance.random() / (20 if action == "allow" else 1), 7),
            action=action,
            label=NO_SIGNAL if action == "allow" else chance.choice(SIX_WAY[1:]),
            image="used" if post.images else "none",
            group=None if action == "allow" else group_of(post, ()),
        )

    def post(self) -> Post:
        chance, row, post_id = self._chance, self._chance.choice(self._rows), self._name(7)
        slug = "_".join(re.findall(r"\w+", row["title"].lower()))[:50]
        preview = f"width=640&crop=smart&auto=webp&s={chance.getrandbits(160):040x}"
        image, link = chance.choice(
            [
                (f"https://i.redd.it/{self._name(13)}.jpeg", None),
                (f"https://preview.redd.it/{self._name(13)}.jpg?{preview}", None),
                (None, f"https://www.{self._name(9)}.com/news/{slug.replace('_', '-')}"),
                (None, None),
            ]
        )
        body, subreddit = None, chance.choice(self._subreddits)
        if chance.random() < self._share_with_body:
            body = " ".join(r["title"] for r in chance.choices(self._rows, k=_BODY_TITLES))
        return Post(
            id=post_id,
            title=row["title"],
            images=(image,) if image else (),
            created_utc=time.time() // 1,
            subreddit=subreddit,
            permalink=f"/r/{subreddit}/comments/{post_id}/{slug}/",
            body=body,
            link=link,
            author=self._name(chance.randint(6, 20)),
        )

    def _name(self, length: int) -> str:
        return "".join(self._chance.choices(_BASE_36, k=length))
