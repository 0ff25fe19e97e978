"""The errors that feedsift reports. Each message is written for the person who ran the command."""

from typing import Literal

ImageProblem = Literal["gone", "unavailable", "too_large", "unreadable", "blocked"]


class FeedsiftError(Exception):
    """A problem that the user can fix."""


class BadPost(FeedsiftError):
    """A record that can never be judged, however often it is tried."""


class Unavailable(FeedsiftError):
    """Kafka, Redis or Triton did not answer. The same request may work later."""


class InferenceFailed(FeedsiftError):
    """The model was reached, and failed on this input."""


class UnusableImage(Exception):
    """A post's image cannot be fetched or read. The post is then judged by its title."""

    def __init__(self, problem: ImageProblem) -> None:
        super().__init__(problem)
        self.problem = problem


def first_of(error: BaseException) -> BaseException:
    """The first real error in the groups that nested task groups raise."""
    return first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
