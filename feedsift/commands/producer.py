"""The command that feeds the posts topic."""

from typing import Annotated

import typer
from typer import Argument, Option

from . import options

app = typer.Typer()


@app.command()
def produce(
    source: Annotated[str, Argument(help="A file, - for stdin, lemmy, bluesky or reddit.")],
    community: Annotated[
        str | None, Option(help="A Lemmy community, or subreddits as pics+news. Default: all.")
    ] = None,
    rate: Annotated[float | None, Option(min=1e-6, help="For files: posts per second.")] = None,
    replay: Annotated[
        float | None,
        Option(min=1e-6, help="For files: follow created_utc. 1 is the original pace."),
    ] = None,
    kafka: options.Kafka = None,
    encoding: options.Encoding = None,
) -> None:
    """Feed the posts topic. For a file, the exit status is 1 if any line was bad."""
    from pathlib import Path

    from feedsift.settings import load_settings

    settings = load_settings(kafka=kafka, encoding=encoding)
    if source in ("lemmy", "bluesky", "reddit"):
        from importlib import import_module

        from feedsift.producer.following import follow

        if rate or replay:
            raise typer.BadParameter("--rate and --replay are for files")
        module = import_module(f"feedsift.producer.sources.{source}")
        follow(module.open_source(settings, community), settings)
    else:
        from feedsift.producer.sources.files import Pace, send_file

        if source != "-" and not Path(source).exists():
            raise typer.BadParameter(
                f"{source} is not a file, nor one of lemmy, bluesky and reddit"
            )
        if community:
            raise typer.BadParameter("--community is for lemmy and reddit")
        raise typer.Exit(1 if send_file(Path(source), settings, Pace(rate, replay)) else 0)
