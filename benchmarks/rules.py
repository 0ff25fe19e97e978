"""python -m benchmarks.rules: the CPU time that a hundred rules add to a post that fits none."""

import time
from itertools import cycle

from feedsift.judging.rules import Rules
from feedsift.settings import Rule
from tests.support.verdicts import verdict_of

PLAIN = (
    'post.author == "user{}"',
    'post.text.lowerAscii().contains("phrase {}")',
    'post.domain in ["site{}.example", "other.example"] && risk > 0.1',
    'matches.exists(m, m.bank == "bank{}" && m.kind == "image")',
)
PATTERN = r'post.title.matches("(?i)miracle\\s+cure {}")'
MIXES = {"no patterns": PLAIN, "a fifth patterns": (*PLAIN, PATTERN), "all patterns": (PATTERN,)}
POSTS = 1000


def hundred_rules(kinds: tuple[str, ...]) -> list[Rule]:
    numbered = zip(range(100), cycle(kinds), strict=False)
    return [Rule(name=str(n), when=kind.format(n), action="flag") for n, kind in numbered]


def main() -> None:
    for name, kinds in MIXES.items():
        rules = Rules(hundred_rules(kinds))
        for characters in (0, 400, 4000):
            body = "Word " * (characters // 5)
            verdict = verdict_of("p", title="A title of about the usual length", body=body)
            started = time.process_time()
            for _ in range(POSTS):
                rules.apply(verdict)
            each = 1000 * (time.process_time() - started) / POSTS
            print(f"{name}, with a body of {characters:,} characters: {each:.2f} ms")


if __name__ == "__main__":
    main()
