"""python -m benchmarks.matching.fleet DATA: reposts and large banks, through a real worker."""

import os
import random
import re
import time
from collections import Counter
from contextlib import ExitStack, closing
from functools import partial
from itertools import batched, cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import requests
import typer
from PIL import Image

from feedsift.inference.repository import Repository
from feedsift.kafka.messages import entry_message
from feedsift.kafka.reading import read_topic
from feedsift.kafka.sending import Sender
from feedsift.matching.vectors import packed
from feedsift.reading import read_rows
from feedsift.records.bank_entry import Entry
from feedsift.stack.processes import LOOPBACK, Service, free_ports
from feedsift.stack.shipped_models import prepare_model
from tests.support import servers
from tests.support.network import ImageHost, encoded
from tests.support.rig import Rig, eventually, wait_for_log
from tests.support.usage import cpu_seconds, megabytes, processes_of

from . import drawing

_WORDINGS = (
    "Look at this",
    "This is happening right now, stay safe everyone",
    "I cannot believe this photo",
    "My cousin sent me this today",
    "Why is nobody talking about this?",
)
_TIMED_POSTS = 150
_REAL_CLAIMS = 500


def judge(rig: Rig, posts: list[dict]) -> None:
    done = rig.committed() + len(posts)
    rig.send(*posts)
    eventually(lambda: time.sleep(0.3) or rig.committed() == done, 900)


def reposts(rig: Rig, picture: Path, chance: random.Random) -> None:
    rig.run("bank", "add", "hoaxes", "--image", picture).check_returncode()
    photo, changes = Image.open(picture).convert("RGB"), [None, *drawing.CHANGES.values()]
    for number in range(200):
        change = chance.choice(changes)
        version = change(photo, chance) if change else photo
        rig.host.bodies[f"r{number}"] = encoded(version, quality=chance.randint(50, 90))
    rig.worker()
    url = rig.console()
    judge(rig, [rig.post(f"r{n}", image=f"image/r{n}", title=_WORDINGS[n % 5]) for n in range(200)])
    items = rig.client.queue(grouped=True, limit=1000).verdicts
    requests.put(f"{url}/api/reviews/{items[0].id}", json={"decision": "confirm"})
    verdicts = rig.client.list(limit=1000).verdicts
    settled = sum(verdict.action == "flag" and not verdict.is_queued for verdict in verdicts)
    print(f"200 reposts: {len(items)} items in the queue, and one decision settles {settled}")


def fill_banks(rig: Rig, data: Path, claims: int, pictures: int) -> None:
    """Encoding so many would take an hour, so real entries are repeated with noisy vectors."""
    lines = (data / "claims/snopes.jsonl").read_text().splitlines()[:_REAL_CLAIMS]
    (some := rig.folder / "claims.jsonl").write_text("\n".join(lines))
    for source in (some, data / "hoaxes/images.jsonl"):
        rig.run("bank", "import", source).check_returncode()
    topic, noise = rig.settings.banks_topic, np.random.default_rng(0)
    real = [Entry.model_validate_json(record.value) for record in read_topic(rig.settings, topic)]

    def moved(field: str, number: int, entry: Entry) -> Entry:
        vector = np.frombuffer(getattr(entry, field), np.int8).astype(float)
        vector += noise.normal(0, vector.std() / 2, len(vector))
        return entry.model_copy(update={"id": f"{field}-{number}", field: packed(vector)})

    with closing(Sender(rig.settings)) as sender:
        for field, count in (("claim_vector", claims), ("picture_vector", pictures)):
            own = [entry for entry in real if getattr(entry, field)]
            made = (moved(field, *pair) for pair in enumerate(islice(cycle(own), count - len(own))))
            for entries in batched(made, 200):
                sender.send([entry_message(rig.settings, entry) for entry in entries])


def cost(rig: Rig, triton: Service, data: Path, what: str) -> None:
    started = time.monotonic()
    with rig.worker() as worker:
        wait_for_log(worker, '"ready"')
        ready, posts = time.monotonic() - started, []
        for _, row in islice(read_rows(data / "photo_posts/train.jsonl"), _TIMED_POSTS + 20):
            rig.host.bodies[row["id"]] = (data / f"photo_posts/images/{row['id']}.jpg").read_bytes()
            posts.append(rig.post(row["id"], image=f"image/{row['id']}", title=row["title"]))
        judge(rig, posts[:20])
        before = cpu_so_far(worker, triton)
        judge(rig, posts[20:])
        used, memory = cpu_so_far(worker, triton) - before, megabytes(worker, "VmHWM")
    each = ", ".join(
        f"{name} {1000 * seconds / _TIMED_POSTS:.0f}" for name, seconds in used.items()
    )
    print(f"{what}: ready in {ready:.0f} s, {memory:.0f} MB. CPU ms a post: {each}", flush=True)


def cpu_so_far(worker: Service, triton: Service) -> Counter[str]:
    """In seconds. Triton runs each graph in processes of its own."""
    seconds = Counter(worker=cpu_seconds(worker))
    for process in processes_of(triton):
        graph = re.search(r"(\w+)/\d+/model\.py", Path(f"/proc/{process.id}/cmdline").read_text())
        seconds[graph[1] if graph else "triton"] += process.ticks / os.sysconf("SC_CLK_TCK")
    return seconds


def main(data: Path, claims: int = 100_000, pictures: int = 20_000, seed: int = 0) -> None:
    repository, chance = Repository(servers.CACHE / "model_repo"), random.Random(seed)
    for name in ("default", "matcher"):
        prepare_model(repository, name)
    with ExitStack() as exits:
        enter = exits.enter_context
        folder = Path(enter(TemporaryDirectory()))
        triton = enter(
            servers.start_triton(repository.root, folder, "default", "matcher", precision="auto")
        )
        (port,) = free_ports(1)
        enter(servers.start_tansu(folder, port, port))
        new_rig = partial(
            Rig,
            folder,
            enter(ImageHost()),
            kafka=servers.OWN_KAFKA or f"{LOOPBACK}:{port}",
            redis=enter(servers.start_redis(folder / "redis")).url,
            triton=triton.url,
            model="default",
            precision="auto",
            connect_seconds=20,
        )
        with new_rig() as rig:
            known = chance.choice([row for _, row in read_rows(data / "hoaxes/images.jsonl")])
            reposts(rig, data / "hoaxes" / known["image"], chance)
        with new_rig() as rig:
            cost(rig, triton, data, "No bank")
            fill_banks(rig, data, claims, pictures)
            cost(rig, triton, data, f"{claims:,} claims and {pictures:,} pictures")


typer.run(main)
