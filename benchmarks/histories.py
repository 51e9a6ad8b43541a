"""The supervisor's safety rules, over many more seeded histories than the tests have time for."""

from tests.support.histories import go_through

_HISTORIES = 10_000


def measure(tpuctl):
    for source in ("tpu", "compute"):
        broken, seen = go_through(range(_HISTORIES), source)
        seeds = f" (seeds {', '.join(map(str, broken))})" if broken else ""
        yield f"Histories of {_HISTORIES:,} on the source {source} that break a rule", f"{len(broken)}{seeds}", "0"
        for what, count in sorted(seen.items()):
            yield f"In them: {what}", f"{count:,}", "-"
