"""The log of long-running commands: readable on a terminal, JSON Lines elsewhere."""

import sys

import structlog

log: structlog.typing.FilteringBoundLogger = structlog.get_logger()

structlog.configure(
    processors=[
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.dev.ConsoleRenderer(repr_native_str=True)
        if sys.stderr.isatty()
        else structlog.processors.JSONRenderer(),
    ],
    logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
)
