"""Command-line options that several commands share. An unset one falls back to the settings."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Kafka = Annotated[str | None, Option(help="Brokers, as host:port[,host:port].")]
Redis = Annotated[str | None, Option(help="A redis:// address.")]
Triton = Annotated[str | None, Option(help="An http:// or grpc:// address.")]
Model = Annotated[str | None, Option(help="default, mbert, vilbert, or one that you exported.")]
Engine = Annotated[str | None, Option(help="triton, or local to run the model in the worker.")]
ModelRepo = Annotated[Path | None, Option(help="The model repository. Default: in the cache.")]
Banks = Annotated[
    list[Path] | None,
    Option("--bank", exists=True, help="Known claims or pictures. May be repeated."),
]
Encoding = Annotated[str | None, Option(help="Of a file that is not UTF-8, such as cp1252.")]
Images = Annotated[
    Path | None,
    Option(exists=True, file_okay=False, help="A folder of <id>.<ext> images, in place of URLs."),
]
PostsFile = Annotated[
    Path,
    Argument(
        exists=True, dir_okay=False, allow_dash=True, help="JSON Lines, CSV or TSV; - for stdin."
    ),
]
