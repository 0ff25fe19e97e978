"""Posts, edits, deletions and junk, in a seeded order."""

import json
import random

from tests.support import tiny


def make_records(count, seed, host, stalling_host):
    """`count` posts, and the records that follow them up. Every title is different."""
    chance = random.Random(seed)
    timeline = []
    for number in range(count):
        post_id, at = f"p{number}", float(number)
        follow_ups = chance.choices(
            [[], ["edit"], ["edit"] * 2, ["delete"], ["edit", "delete"]], [80, 8, 3, 6, 3]
        )
        for version, kind in enumerate(["post", *follow_ups[0]]):
            title = f"{tiny.title_for(chance.choice(tiny.ANIMALS), chance)} {version}"
            server = stalling_host if chance.random() < 0.1 else host
            # A slow image lets the next record of its id overtake it.
            delay = chance.choices([0, 0.05, 1.5], [80, 18, 2])[0]
            url = server.url(f"image/{chance.randrange(2)}?delay={delay}&n={number}")
            post = {
                "id": post_id,
                "title": title,
                "image_url": url if chance.random() < 0.3 else None,
            }
            timeline.append((at, post_id, None if kind == "delete" else json.dumps(post).encode()))
            at += chance.choice([0.1, 20, 2000])
        if chance.random() < 0.001:
            timeline.append((at, f"junk{number}", b"{junk"))
    return [(key, value) for _, key, value in sorted(timeline, key=lambda entry: entry[0])]
