"""Following a job on any runner: passing on its output in whole lines, and stopping the rest when one rank fails."""

from collections import defaultdict, deque
from collections.abc import Sequence

from tpuctl.core.base.errors import counted
from tpuctl.core.base.limits import MAX_LINE_BYTES
from tpuctl.core.base.messages import ignore, listening, news, output
from tpuctl.core.jobs.model import Job, JobResult, RankResult, verdict
from tpuctl.core.jobs.runner import STDERR, STDOUT, Output, Runner

_KEPT_BYTES = 16 << 10  # of each stream, for a job's result
_CONTINUATION = range(0x80, 0xC0)  # the bytes of UTF-8 that begin no character


class Follower:
    """It keeps its place, and the end of each stream, whatever ends a reading."""

    def __init__(self, runner: Runner, job: Job) -> None:
        self._runner = runner
        self._job = job
        self._cursor: dict[tuple[int, int], int] = {}
        self._lines: dict[tuple[int, int], Lines] = defaultdict(Lines)
        self._unread: deque[Output] = deque()  # so that an interrupt does not lose the rest of a batch

    def with_output(self, ranks: Sequence[RankResult]) -> JobResult:
        kept = {key: lines.recent for key, lines in self._lines.items()}
        ends = (
            each._replace(stdout=kept.get((each.rank, STDOUT), b""), stderr=kept.get((each.rank, STDERR), b""))
            for each in ranks
        )
        return JobResult(self._job, tuple(ends))

    def follow(self, *, owns_job: bool, what: str = "the command") -> JobResult:
        """Until the job ends, raising if it failed. If it `owns_job`, an interrupt first stops the job.

        A second interrupt leaves at once, and the workers carry on with the stopping.
        """
        try:
            result = self.read(follow=True, stops_others=not self._job.keeps_going)
        except (KeyboardInterrupt, OSError) as reason:
            if owns_job:
                has_no_reader = isinstance(reason, OSError)
                if not has_no_reader:
                    unended = sum(each.status is None for each in self._runner.status(self._job))
                    news(f"stopping the job on {counted(unended, 'worker')}")
                self._runner.cancel(self._job, "stopped")
                with listening(output=ignore if has_no_reader else None):
                    self.read(follow=True)
            raise
        if error := verdict(result.workers, what):
            raise error
        return result

    def read(self, *, follow: bool, stops_others: bool = False) -> JobResult:
        ranks: Sequence[RankResult] = ()
        for batch in self._runner.logs(self._job, self._cursor, follow=follow):
            self._unread += batch
            self._cursor |= {(each.rank, each.stream): each.position for each in batch}
            ranks = self._runner.status(self._job)
            while self._unread:
                rank, stream, content, _ = self._unread.popleft()
                lines = self._lines[rank, stream]
                if whole := lines.add(content) if content else lines.rest():
                    output(rank, stream, whole)
            if stops_others and any(each.outcome not in ("not-started", "running", "succeeded") for each in ranks):
                stops_others = False
                self._runner.cancel(self._job, "stopped")
        return self.with_output(ranks)


class Lines:
    r"""One stream, cut into whole lines in bounded memory. A carriage return ends one too, so a progress bar moves.

    >>> lines = Lines()
    >>> lines.add(b"one\ntw"), lines.add(b"o\r"), lines.add(b"\n10%\r20"), lines.rest()
    (b'one\n', b'', b'two\r\n10%\r', b'20')
    """

    def __init__(self) -> None:
        self._partial = bytearray()
        self.recent = b""

    def add(self, content: bytes) -> bytes:
        """The lines that are now whole; or else, past the limit, a part of one."""
        self.recent = (self.recent + content[-_KEPT_BYTES:])[-_KEPT_BYTES:]
        start = max(0, len(self._partial) - 1)
        self._partial += content
        # A return at the very end may be half of a CRLF.
        end = max(self._partial.rfind(b"\n", start), self._partial.rfind(b"\r", start, -1)) + 1
        if not end and len(self._partial) > MAX_LINE_BYTES + 1:
            starts = (MAX_LINE_BYTES - back for back in range(4))
            end = next((at for at in starts if self._partial[at] not in _CONTINUATION), MAX_LINE_BYTES)
        whole = bytes(self._partial[:end])
        del self._partial[:end]
        return whole

    def rest(self) -> bytes:
        rest = bytes(self._partial)
        self._partial.clear()
        return rest
