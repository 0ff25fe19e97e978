"""`feedsift up`: the local stack, one worker and the console, until Ctrl-C."""

import time
from contextlib import suppress

from feedsift.common.terminal import say
from feedsift.settings import Settings
from feedsift.stack.processes import LOOPBACK, Service, accepts, feedsift_command, free_ports
from feedsift.stack.services import local_stack

_CONSOLE_PORT = 8080


def keep_running(settings: Settings) -> None:
    with suppress(KeyboardInterrupt), local_stack(settings, lasting=True) as stack:
        port = free_ports(1)[0] if accepts(_CONSOLE_PORT) else _CONSOLE_PORT
        command = feedsift_command("console", "--port", str(port))
        console = stack.add(
            Service("The console", command, stack.folder / "console.log", stack.env)
        )
        console.wait_until(lambda: accepts(port))
        say(f"Review http://{LOOPBACK}:{port}")
        say("\nCtrl-C stops these, and discards what they hold. In another terminal, try:\n")
        for name, value in stack.overrides.items():
            if value.replace(LOOPBACK, "localhost") != getattr(settings, name):
                print(f"export FEEDSIFT_{name.upper()}={value}", flush=True)
        say("feedsift produce lemmy\n")
        stack.start_worker(log=None)
        while True:
            stack.check()
            time.sleep(0.5)
