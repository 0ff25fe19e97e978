"""python -m benchmarks.matching DATA [--part pictures|claims]; docs/matching.md describes DATA."""

import json
import random
import subprocess
from collections import Counter, defaultdict
from itertools import chain
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Literal

import typer
from PIL import Image

from feedsift.stack.processes import feedsift_command

from . import drawing

_SHARING = 100


def rows(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()]


class Run:
    """Collects posts, and then judges them all with one `feedsift classify`."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._posts = folder, []
        (folder / "images").mkdir(parents=True)

    def add(
        self, kind: str, name: str, title: str = "", picture: Path | Image.Image | None = None
    ) -> None:
        post_id = str(len(self._posts))
        self._posts.append({"id": post_id, "title": title, "kind": kind, "name": name})
        if isinstance(picture, Path):
            (self.folder / "images" / f"{post_id}{picture.suffix}").symlink_to(picture.resolve())
        elif picture:
            picture.save(self.folder / "images" / f"{post_id}.jpg", quality=75)

    def matches(self, *banks: Path) -> dict[str, list[tuple[str, list[str]]]]:
        """For each kind of post: each one's name, and the entries that it matched."""
        (posts := self.folder / "posts.jsonl").write_text("\n".join(map(json.dumps, self._posts)))
        # The classifier plays no part in matching, so the cheapest will do.
        command = feedsift_command(
            "classify", posts, "--model", "title", "--images", self.folder / "images"
        )
        done = subprocess.run([*command, *(f"--bank={b}" for b in banks)], stdout=subprocess.PIPE)
        found = defaultdict(list)
        for verdict in map(json.loads, done.stdout.splitlines()):
            post = self._posts[int(verdict["id"])]
            found[post["kind"]].append((post["name"], [m["entry"] for m in verdict["matches"]]))
        return found


def opened(path: Path) -> Image.Image:
    return Image.open(path).convert("RGB")


def pictures(data: Path, run: Run, chance: random.Random) -> None:
    known = rows(data / "hoaxes/images.jsonl")
    family = {picture["id"]: picture["group"] for picture in known}
    sizes = Counter(family.values())
    for picture in known:
        if sizes[picture["group"]] > 1:
            run.add("real", picture["id"], picture=data / "hoaxes" / picture["image"])
    for name, change in drawing.CHANGES.items():
        for picture in chance.sample(known, 100):
            run.add(
                name,
                picture["id"],
                picture=change(opened(data / "hoaxes" / picture["image"]), chance),
            )
    unrelated = sorted([*data.glob("fakeddit/images/*"), *data.glob("photo_posts/images/*")])
    for path in unrelated:
        run.add("unrelated", path.stem, picture=path)
    # Other photos go into the bank with the same caption or frame as these posts have.
    (framed := run.folder / "framed").mkdir()
    for change in (drawing.caption, drawing.screenshot):
        for number, path in enumerate(chance.sample(unrelated, 2 * _SHARING)):
            if number < _SHARING:
                change(opened(path), chance).save(framed / f"{path.stem}.{change.__name__}.jpg")
            else:
                run.add(f"same {change.__name__}", path.stem, picture=change(opened(path), chance))
    found = run.matches(data / "hoaxes/images.jsonl", framed)

    by_family = defaultdict(list)
    for name, entries in found["real"]:
        by_family[family[name]].append(
            any(e != name and family.get(e) == family[name] for e in entries)
        )
    print(f"Real variants, by family: {mean(map(mean, by_family.values())):.1%}")
    for kind in drawing.CHANGES:
        share = mean(family[name] in map(family.get, entries) for name, entries in found[kind])
        print(f"Made by {kind}: {share:.0%}")
    for kind in ("unrelated", "same caption", "same screenshot"):
        wrong = [(n, e) for n, entries in found[kind] for e in entries if not e.startswith(f"{n}.")]
        print(f"Photos, {kind}: {len(dict(wrong))} of {len(found[kind]):,} match {wrong}")


def claims(data: Path, run: Run, chance: random.Random, split: str) -> None:
    for tweet in rows(data / f"claims/{split}.jsonl"):
        run.add("tweets", tweet["claim_id"], tweet["title"])
        run.add(
            "screenshots",
            tweet["claim_id"],
            picture=drawing.screenshot(None, chance, tweet["title"]),
        )
    files = sorted(data.glob(f"recent/*_{split}.jsonl"))
    for path, post in chain.from_iterable([(path, post) for post in rows(path)] for path in files):
        run.add(path.stem, post["id"], post["title"])
    found = run.matches(data / "claims/snopes.jsonl")
    for kind in ("tweets", "screenshots"):
        share = mean(entries[:1] == [name] for name, entries in found[kind])
        print(f"The right claim comes first for {share:.1%} of {len(found[kind])} {kind}")
    for path in files:
        matched = [bool(entries) for _, entries in found[path.stem]]
        print(f"{sum(matched)} of {len(matched):,} posts of {path.stem} match a claim")


def main(
    data: Path,
    part: Literal["all", "pictures", "claims"] = "all",
    split: Literal["test", "validate"] = "test",
    seed: int = 0,
) -> None:
    with TemporaryDirectory() as folder:
        if part != "claims":
            pictures(data, Run(Path(folder, "pictures")), random.Random(seed))
        if part != "pictures":
            claims(data, Run(Path(folder, "claims")), random.Random(seed), split)


typer.run(main)
