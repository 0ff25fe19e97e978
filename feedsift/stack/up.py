"""`feedsift up`: the local stack and one worker, until Ctrl-C."""

import time
from contextlib import suppress

from ..settings import Settings
from ..terminal import say
from .processes import LOOPBACK
from .services import local_stack


def keep_running(settings: Settings) -> None:
    with suppress(KeyboardInterrupt), local_stack(settings, usual_ports=True) as stack:
        say("\nCtrl-C stops these, and discards what they hold. In another terminal, try:\n")
        for name, value in stack.overrides.items():
            if value.replace(LOOPBACK, "localhost") != getattr(settings, name):
                print(f"export FEEDSIFT_{name.upper()}={value}", flush=True)
        say("feedsift produce lemmy\n")
        stack.start_worker(log=None)
        while True:
            stack.check()
            time.sleep(0.5)
