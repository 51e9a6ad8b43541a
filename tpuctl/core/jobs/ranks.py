"""Sets of ranks as people write them."""

import itertools
import re
from collections.abc import Iterable

from tpuctl.core.base.limits import MAX_DEVICES


def parse_ranks(text: str) -> tuple[int, ...]:
    """Raises ValueError for anything else.

    >>> parse_ranks("5, 0,2-4")
    (0, 2, 3, 4, 5)
    """
    ranks: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?", part)
        if not match or not int(match[1]) <= int(match[2] or match[1]) < MAX_DEVICES:
            raise ValueError(text)
        ranks.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return tuple(sorted(ranks))


def ranks_text(ranks: Iterable[int]) -> str:
    """
    >>> ranks_text([4, 0, 2, 3]), ranks_text([7])
    ('ranks 0,2-4', 'rank 7')
    """
    ordered = sorted(ranks)
    # Within a run of neighbours, a rank and its position differ by the same amount.
    runs = [[rank for _, rank in run] for _, run in itertools.groupby(enumerate(ordered), lambda at: at[1] - at[0])]
    listed = ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"{'rank' if len(ordered) == 1 else 'ranks'} {listed}"
