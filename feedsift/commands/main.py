"""The `feedsift` command. Each subcommand imports what it needs only when it runs."""

import io
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from feedsift.errors import FeedsiftError

from . import acting, bank, console, models, options, producer, worker

# Which extra brings the packages of a command that the base install lacks.
_EXTRAS = {
    "produce": "producer",
    **dict.fromkeys(("console", "decisions"), "console"),
    **dict.fromkeys(
        ("worker", "rescore", "shadow", "dead-letters", "doctor", "bank", "erase", "act"), "worker"
    ),
    **dict.fromkeys(("train", "evaluate", "export", "rollback", "explain", "dataset"), "models"),
}

app = typer.Typer(
    help="Streaming multimodal moderation: posts from Kafka, through Triton, to Redis.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def demo(
    file: Annotated[Path | None, typer.Argument(exists=True, dir_okay=False)] = None,
    images: options.Images = None,
    model: options.Model = None,
    engine: options.Engine = None,
    encoding: options.Encoding = None,
    banks: options.Banks = None,
) -> None:
    """Start the local stack, stream posts through it, show the verdicts and stop it."""
    from feedsift.settings import load_settings

    from .demo import run_demo

    settings = load_settings(model=model, engine=engine, encoding=encoding)
    raise typer.Exit(0 if run_demo(file, images, banks or [], settings) else 1)


@app.command()
def up(model: options.Model = None, engine: options.Engine = None) -> None:
    """Keep a worker, the console and the services that are not configured running."""
    from feedsift.settings import load_settings

    from .up import keep_running

    keep_running(load_settings(model=model, engine=engine))


@app.command()
def serve(
    model: Annotated[
        list[str] | None, typer.Option(help="A shipped model to add. May be repeated.")
    ] = None,
    model_repo: options.ModelRepo = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    http_port: int = 8000,
    grpc_port: int = 8001,
    metrics_port: int = 8002,
    prepare: Annotated[
        bool, typer.Option("--prepare", help="Install and export, then exit.")
    ] = False,
) -> None:
    """Run Triton over the model repository. Versions exported later load by themselves."""
    from feedsift.settings import load_settings
    from feedsift.stack.triton import Ports, serve_repository

    settings = load_settings(model_repo=model_repo)
    ports = Ports(http_port, grpc_port, metrics_port)
    serve_repository(settings, model or [settings.model], host, None if prepare else ports)


@app.command()
def verdict(
    ids: Annotated[list[str] | None, typer.Argument(help="Ids, t3_ names or permalinks.")] = None,
    wait: Annotated[float, typer.Option(min=0, help="Seconds to wait for these verdicts.")] = 0,
    queue: Annotated[
        bool, typer.Option("--queue", help="List what awaits review, by risk.")
    ] = False,
    follow: Annotated[
        bool, typer.Option("--follow", help="Print new verdicts as they come.")
    ] = False,
    retractions: Annotated[
        bool, typer.Option("--retractions", help="With --follow: also posts that no longer fit.")
    ] = False,
    decided: Annotated[
        bool | None, typer.Option("--decided", help="Only those that moderators decided.")
    ] = None,
    action: Literal["allow", "review", "flag"] | None = None,
    label: str | None = None,
    subreddit: str | None = None,
    author: str | None = None,
    since: Annotated[str | None, typer.Option(help="An ISO time, or an age such as 2h.")] = None,
    until: str | None = None,
    limit: Annotated[int, typer.Option(min=0, help="0 lists all.")] = 50,
    style: Annotated[
        Literal["table", "json", "csv"] | None,
        typer.Option("--format", help="Default: a table on a terminal, JSON Lines in a pipe."),
    ] = None,
    redis: options.Redis = None,
) -> None:
    """Show cached verdicts: by id, or else the newest. The exit status is 1 if one is unknown."""
    from functools import partial

    from feedsift.cache.filters import Filters
    from feedsift.client import Client

    from . import lookup

    moments = lookup.parse_moment(since), lookup.parse_moment(until)
    filters = Filters(
        action=action,
        label=label,
        subreddit=subreddit,
        author=author,
        decided=decided,
        since=moments[0],
        until=moments[1],
    )
    if sum((bool(ids), queue, follow)) > 1 or (ids and any(filters.values())):
        raise typer.BadParameter("give ids, or else filters with --queue, --follow or neither")
    with Client(redis) as client:
        if ids:
            found = lookup.by_id(client, ids, wait)
        elif follow:
            found = ((new.id, new) for new in client.follow(retractions=retractions, **filters))
        else:
            found = lookup.paged(partial(client.queue if queue else client.list, **filters), limit)
        all_known = lookup.write(
            found, style or ("table" if sys.stdout.isatty() else "json"), live=follow
        )
    raise typer.Exit(0 if all_known else 1)


@app.command()
def classify(
    file: options.PostsFile,
    images: options.Images = None,
    model: options.Model = None,
    model_repo: options.ModelRepo = None,
    encoding: options.Encoding = None,
    banks: options.Banks = None,
) -> None:
    """Print the verdicts for a file as JSON Lines, with no server at all."""
    import asyncio

    from feedsift.settings import load_settings

    from .classify import classify

    settings = load_settings(model=model, model_repo=model_repo, encoding=encoding, engine="local")
    raise typer.Exit(1 if asyncio.run(classify(file, images, banks or [], settings)) else 0)


@app.command()
def doctor(
    sample: Annotated[
        int | None,
        typer.Option(min=1, max=1000, help="Show instead how the latest records would be read."),
    ] = None,
) -> None:
    """Check each service, the topics and the model, and say how to fix what is wrong."""
    from feedsift.settings import load_settings

    from .doctor import examine
    from .doctor.sample import show_sample

    if sample:
        raise typer.Exit(0 if show_sample(load_settings(), sample) else 1)
    raise typer.Exit(0 if examine(load_settings()) else 1)


for _commands in (producer, worker, bank, acting, console, models):
    app.add_typer(_commands.app)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app(prog_name="feedsift")
    except (FeedsiftError, OSError) as error:
        _fail(str(error))
    except ModuleNotFoundError as error:
        extra = _EXTRAS.get(sys.argv[1], "all")
        _fail(
            f"this needs `{error.name}`. Install feedsift with its `{extra}` extra: "
            f"in a checkout, pip install '.[{extra}]'"
        )


def _fail(message: str) -> None:
    from feedsift.common.terminal import say

    say(f"feedsift: {message}", "red")
    sys.exit(2)
