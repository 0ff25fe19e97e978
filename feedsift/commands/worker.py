"""The commands that run a worker, and those that repair what workers wrote."""

from typing import Annotated

import typer
from typer import Option

from . import options

app = typer.Typer()
letters = typer.Typer(help="Records that could not be judged.", no_args_is_help=True)
app.add_typer(letters, name="dead-letters")


@app.command()
def worker(
    kafka: options.Kafka = None,
    redis: options.Redis = None,
    triton: options.Triton = None,
    model: options.Model = None,
    engine: options.Engine = None,
    shadow: Annotated[
        str | None, Option(help="A second model, to compare with; see `feedsift shadow`.")
    ] = None,
    health_port: Annotated[int | None, Option(help="For /healthz, /readyz and /metrics.")] = None,
    exactly_once: Annotated[
        bool | None, Option("--exactly-once", help="Publish in Kafka transactions.")
    ] = None,
    rebuild_cache: Annotated[
        bool, Option("--rebuild-cache", help="Fill Redis from the verdicts topic, then exit.")
    ] = False,
) -> None:
    """Run one member of the fleet. SIGTERM or Ctrl-C finishes the posts in flight first."""
    flags = dict(locals())
    import uvloop

    from feedsift.settings import load_settings
    from feedsift.stack.shipped_models import prepare_local_engine
    from feedsift.worker import service
    from feedsift.worker.repairs import rebuild

    del flags["rebuild_cache"]
    settings = load_settings(**flags)
    if rebuild_cache:
        rebuild.rebuild_cache(settings)
    else:
        prepare_local_engine(settings, settings.shadow, matching=True)
        uvloop.run(service.run_worker(settings))


@app.command()
def rescore(
    images_only: Annotated[
        bool, Option("--images-only", help="Leave the verdicts of older models alone.")
    ] = False,
    since: Annotated[
        str | None,
        Option(help="Also all posts since this time or age, such as 24h, to match them anew."),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only count.")] = False,
    model: options.Model = None,
) -> None:
    """Send posts through again whose image could not be had, or that an older model judged."""
    import asyncio

    from feedsift.settings import load_settings
    from feedsift.stack.shipped_models import prepare_local_engine
    from feedsift.worker.repairs.rescore import current_model, rescore

    from .lookup import parse_moment

    settings = load_settings(model=model)
    current = None
    if not images_only:
        prepare_local_engine(settings)
        current = asyncio.run(current_model(settings))
    rescore(settings, current, parse_moment(since), dry_run=dry_run)


@app.command()
def erase(
    posts: Annotated[list[str] | None, typer.Argument(help="Ids or permalinks.")] = None,
    author: Annotated[str | None, Option(help="Every post of this author.")] = None,
) -> None:
    """Take posts' content out of Redis, decisions, banks and dead letters. It cannot be undone."""
    from feedsift.actions.erasing import erase_events
    from feedsift.settings import load_settings
    from feedsift.worker.repairs.erasing import erase

    if not posts and not author:
        raise typer.BadParameter("give ids, or --author")
    erase(load_settings(), posts or [], author, erase_events)


@app.command()
def shadow(
    model: Annotated[
        str | None, typer.Argument(help="A shadow model. Default: the one that ran last.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print all of it, as JSON.")] = False,
    redis: options.Redis = None,
) -> None:
    """Summarise where the workers' shadow model disagrees with the live one."""
    import json

    from feedsift.settings import load_settings
    from feedsift.worker.shadow_summary import print_summary, summarise

    summary = summarise(load_settings(redis=redis), model)
    if as_json:
        print(json.dumps(summary))
    else:
        print_summary(summary)


@letters.command("list")
def list_letters(
    replayed_too: Annotated[bool, Option("--all", help="Also the replayed and discarded.")] = False,
    kafka: options.Kafka = None,
) -> None:
    """Print each letter's reason, origin and bytes as JSON Lines."""
    import json

    from feedsift.settings import load_settings
    from feedsift.worker.repairs.replay import list_letters

    for letter in list_letters(load_settings(kafka=kafka), replayed_too=replayed_too):
        print(json.dumps(letter))


@letters.command()
def replay(kafka: options.Kafka = None) -> None:
    """Send the letters to the workers again. This never undoes a later edit or deletion."""
    from feedsift.settings import load_settings
    from feedsift.worker.repairs.replay import replay_letters

    replay_letters(load_settings(kafka=kafka))


@letters.command()
def discard(kafka: options.Kafka = None) -> None:
    """Stop the letters from waiting, without sending them again. `list --all` still shows them."""
    from feedsift.settings import load_settings
    from feedsift.worker.repairs.replay import discard_letters

    discard_letters(load_settings(kafka=kafka))
