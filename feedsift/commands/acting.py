"""The commands that try rules, and that tell other services of verdicts."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from . import options

app = typer.Typer()
rules = typer.Typer(help="Your own rules; see docs/rules.md.", no_args_is_help=True)
act = typer.Typer()
app.add_typer(rules, name="rules")
app.add_typer(act, name="act")
Only = Annotated[str | None, Option("--target", help="Only this target.")]


@rules.command("test")
def try_rules(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="Rules, or posts.")],
    posts: Annotated[Path | None, Option(exists=True, help="With rules: a file of posts.")] = None,
    limit: Annotated[int, Option(min=0, help="How many cached verdicts; 0 is all.")] = 10_000,
    images: options.Images = None,
    banks: options.Banks = None,
    model: options.Model = None,
) -> None:
    """Print the posts whose action would change, as JSON Lines.

    A .toml file's rules are compared with those in force, on the newest cached verdicts or on
    --posts. Any other file holds posts, on which the rules in force are compared with none.
    """
    from feedsift.settings import load_settings, read_rules

    from .rule_testing import try_on_cache, try_on_file

    settings = load_settings(model=model, engine="local")
    if file.suffix.lower() == ".toml":
        candidates = read_rules(file)
    else:
        candidates, posts = settings.rules, file
        settings = settings.model_copy(update={"rules": []})
    if posts is None:
        try_on_cache(candidates, settings, limit)
    elif try_on_file(candidates, settings, posts, images, banks or []):
        raise typer.Exit(1)


@act.callback(invoke_without_command=True)
def run(
    context: typer.Context,
    dry_run: Annotated[bool, Option("--dry-run", help="Print instead of sending.")] = False,
    health_port: Annotated[int | None, Option(help="For /healthz, /readyz and /metrics.")] = None,
    kafka: options.Kafka = None,
    redis: options.Redis = None,
) -> None:
    """Tell your webhooks, Lemmy and Ozone of verdicts; see docs/actions.md."""
    import asyncio

    from feedsift.actions import service
    from feedsift.settings import load_settings

    context.obj = settings = load_settings(kafka=kafka, redis=redis, health_port=health_port)
    if context.invoked_subcommand is None:
        asyncio.run(service.run_actions(settings, dry_run=dry_run))


@act.command()
def failed(context: typer.Context, target: Only = None) -> None:
    """Print the deliveries that were given up, as JSON Lines."""
    import json

    from feedsift.actions.failures import list_failures

    for failure in list_failures(context.obj, target):
        print(json.dumps(failure))


@act.command()
def retry(context: typer.Context, target: Only = None) -> None:
    """Have those sent again, under the same keys. It also resumes a target that answered 410."""
    from feedsift.actions.failures import retry_failures
    from feedsift.common.terminal import say

    say(f"{retry_failures(context.obj, target):,} deliveries will be sent again.")
