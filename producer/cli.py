import typer

from feedsift import options

app = typer.Typer()


@app.command()
def produce(source: options.PostsFile, kafka: options.Kafka = None) -> None:
    """Send posts to the posts topic. The exit status is 1 if any line was bad."""
    from feedsift.settings import load_settings

    from .files import send_file

    raise typer.Exit(1 if send_file(source, load_settings(kafka=kafka)) else 0)
