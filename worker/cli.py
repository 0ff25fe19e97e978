import typer

from feedsift import options

app = typer.Typer()


@app.command()
def worker(
    kafka: options.Kafka = None,
    redis: options.Redis = None,
    triton: options.Triton = None,
    model: options.Model = None,
    engine: options.Engine = None,
) -> None:
    """Run one member of the fleet. SIGTERM or Ctrl-C finishes the posts in flight first."""
    import asyncio

    from feedsift.settings import load_settings

    from .service import run_worker

    settings = load_settings(kafka=kafka, redis=redis, triton=triton, model=model, engine=engine)
    asyncio.run(run_worker(settings))
