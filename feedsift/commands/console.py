"""The commands that serve the console and export its decisions."""

from typing import Annotated

import typer
from typer import Option

from . import options

app = typer.Typer()


@app.command()
def console(
    host: Annotated[str, Option(help="Any address but loopback needs a token.")] = "127.0.0.1",
    port: int = 8080,
    kafka: options.Kafka = None,
    redis: options.Redis = None,
    triton: options.Triton = None,
) -> None:
    """Serve the HTTP API and the review page."""
    import uvicorn

    from feedsift.common.terminal import say
    from feedsift.console.access import require_safe_address
    from feedsift.console.app import create_app
    from feedsift.settings import load_settings
    from feedsift.stack.shipped_models import prepare_local_engine

    settings = load_settings(kafka=kafka, redis=redis, triton=triton)
    require_safe_address(host, settings)
    prepare_local_engine(settings)
    say(f"The review page is at http://{f'[{host}]' if ':' in host else host}:{port}")
    uvicorn.run(
        create_app(settings), host=host, port=port, log_level="warning", timeout_graceful_shutdown=2
    )


@app.command()
def decisions(
    history: Annotated[bool, Option("--history", help="Instead, who did what and when.")] = False,
    kafka: options.Kafka = None,
) -> None:
    """Print the moderators' decisions as JSON Lines, for `feedsift train --extra`."""
    import json

    from feedsift.console.exporting import history_rows, training_rows
    from feedsift.settings import load_settings

    for row in (history_rows if history else training_rows)(load_settings(kafka=kafka)):
        print(json.dumps(row))
