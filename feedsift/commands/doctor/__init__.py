"""`feedsift doctor`: checks what a worker needs, and changes no setting, post or verdict."""

from feedsift.common.terminal import printable
from feedsift.errors import FeedsiftError
from feedsift.settings import Settings

from .finding import Finding
from .kafka_checks import check_kafka
from .memory_checks import check_memory
from .model_checks import check_model
from .redis_checks import check_redis


def examine(settings: Settings) -> bool:
    """Prints each finding. False if any keeps a post from getting its verdict."""
    healthy = True
    for check in (check_kafka, check_redis, check_memory, check_model):
        findings: list[Finding] = []
        try:
            findings.extend(check(settings))
        except FeedsiftError as error:
            findings.append(("FAIL", str(error)))
        for level, text in findings:
            print(f"{level:<5}{printable(text)}", flush=True)
            healthy &= level != "FAIL"
    return healthy
