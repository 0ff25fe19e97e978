"""`feedsift up`: the local stack and one worker, until Ctrl-C."""

import time
from contextlib import suppress

from ..settings import Settings
from ..terminal import say
from .services import local_stack


def keep_running(settings: Settings) -> None:
    with suppress(KeyboardInterrupt), local_stack(settings) as stack:
        say("\nCtrl-C stops these, and discards what they hold. In another terminal, first run:\n")
        for name, value in stack.env.items():
            print(f"export {name}={value}", flush=True)
        say("\nand then `feedsift produce FILE` and `feedsift verdict ID`.\n")
        stack.start_worker(log=None)
        while True:
            stack.check()
            time.sleep(0.5)
