"""The services that `act` can tell. Another is one file, and one line here."""

from pydantic import ValidationError

from feedsift.errors import FeedsiftError
from feedsift.settings import Settings, describe_invalid

from .lemmy import Lemmy
from .ozone import Ozone
from .target import Target
from .webhook import Webhook

_KINDS: dict[str, type[Target]] = {"webhook": Webhook, "lemmy": Lemmy, "ozone": Ozone}


def configured_targets(settings: Settings) -> list[Target]:
    if not settings.targets:
        raise FeedsiftError("no target is configured, so nothing is sent; see docs/actions.md")
    targets = []
    for name, options in settings.targets.items():
        if (kind := _KINDS.get(str(options.get("kind")))) is None:
            raise FeedsiftError(f"bad target `{name}`: `kind` must be one of {', '.join(_KINDS)}")
        try:
            targets.append(kind.model_validate(options | {"name": name}))
        except ValidationError as error:
            raise FeedsiftError(f"bad target `{name}`: {describe_invalid(error)}") from None
    return targets
