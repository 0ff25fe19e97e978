"""The commands that keep banks of known claims and pictures."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from . import options

app = typer.Typer()
banks = typer.Typer(
    help="Known claims and pictures, which posts are matched with.", no_args_is_help=True
)
app.add_typer(banks, name="bank")


@banks.command("import")
def import_source(
    source: Annotated[
        Path,
        Argument(
            exists=True,
            allow_dash=True,
            help="A bank file, a folder of pictures, a ClaimReview feed or a Fact Check answer.",
        ),
    ],
    bank: Annotated[str | None, Option(help="Default: the source's own name.")] = None,
    publisher: Annotated[
        list[str] | None,
        Option(help="Take only entries whose `url` is at this site. May be repeated."),
    ] = None,
    encoding: options.Encoding = None,
    kafka: options.Kafka = None,
) -> None:
    """Add or update a bank's entries. The exit status is 1 if any was left out."""
    from feedsift.matching.importing import bank_name
    from feedsift.reading.banks import read_bank
    from feedsift.settings import load_settings

    from .bank_keeping import is_from, send_items

    settings = load_settings(kafka=kafka, encoding=encoding)
    items = (
        i for i in read_bank(source, settings.encoding) if not publisher or is_from(i, publisher)
    )
    raise typer.Exit(0 if send_items(settings, bank_name(bank, source), items) else 1)


@banks.command()
def add(
    bank: str,
    claim: str | None = None,
    image: Annotated[str | None, Option(help="A file or a URL.")] = None,
    title: str | None = None,
    rating: Annotated[str | None, Option(help="Free text. `true` accuses no post.")] = None,
    url: Annotated[str | None, Option(help="Of the fact-check.")] = None,
    entry_id: Annotated[
        str | None, Option("--id", help="Default: from the claim and image.")
    ] = None,
    kafka: options.Kafka = None,
) -> None:
    """Add one claim or picture to a bank."""
    from hashlib import blake2b

    from feedsift.matching.importing import bank_name
    from feedsift.reading.banks import Item
    from feedsift.settings import load_settings

    from .bank_keeping import send_items

    entry_id = entry_id or blake2b(repr((claim, image)).encode(), digest_size=8).hexdigest()
    fields = {"claim": claim, "image": image, "title": title, "rating": rating, "url": url}
    item = Item(entry_id, {"id": entry_id, **fields})
    raise typer.Exit(0 if send_items(load_settings(kafka=kafka), bank_name(bank), [item]) else 1)


@banks.command("list")
def list_banks(
    bank: Annotated[str | None, Argument(help="Without one, the banks and their sizes.")] = None,
    kafka: options.Kafka = None,
) -> None:
    """Print the banks, or the entries of one, as JSON Lines."""
    import json

    from feedsift.settings import load_settings

    from .bank_keeping import listed

    for row in listed(load_settings(kafka=kafka), bank):
        print(json.dumps(row))


@banks.command()
def remove(
    bank: str,
    ids: Annotated[list[str] | None, Argument(help="The entries.")] = None,
    whole: Annotated[bool, Option("--all", help="Remove the whole bank.")] = False,
    kafka: options.Kafka = None,
) -> None:
    """Remove entries. `feedsift rescore --since` then clears the posts that matched them."""
    from feedsift.settings import load_settings

    from .bank_keeping import remove_entries

    if bool(ids) == whole:
        raise typer.BadParameter("give ids, or else --all")
    remove_entries(load_settings(kafka=kafka), bank, ids)
