"""Programs for `python -c` that run feedsift with a bug put in."""

MAIN = "from feedsift.commands.main import main; main()"
_STAGES = {
    "parse": ("feedsift.records.mapping", "parse_post", "arguments[0]['id']"),
    "judge": ("feedsift.judging.judge:Judge", "judge", "arguments[1].id"),
    "store": ("feedsift.cache.store:VerdictStore", "_call", "arguments[1].id"),
}


def crash_in(stage, prefix):
    """Makes this stage raise for every post whose id starts with `prefix`."""
    owner, name, post_id = _STAGES[stage]
    return f"""
import pkgutil
owner = pkgutil.resolve_name({owner!r})
original = owner.{name}
def crashing(*arguments):
    return 1 / 0 if {post_id}.startswith({prefix!r}) else original(*arguments)
owner.{name} = crashing
"""


def crashing_worker(stage, prefix):
    return crash_in(stage, prefix) + MAIN
