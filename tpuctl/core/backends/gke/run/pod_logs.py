"""Reading containers' logs, each in a thread: first our copy of it, and then the rest from its node."""

import itertools
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial

from tpuctl.core.backends.gke.run.api import PAUSES, Api, own_path
from tpuctl.core.backends.gke.run.copies import JobCopy
from tpuctl.core.backends.gke.run.log_text import Cursor, Piece, Splitter
from tpuctl.core.backends.gke.run.places import Place
from tpuctl.core.backends.gke.run.records import Record
from tpuctl.core.backends.gke.run.wrapper import mark_pattern
from tpuctl.core.base.errors import AccessError, InputError, NotFoundError, TpuctlError
from tpuctl.core.base.threads import start_thread
from tpuctl.core.jobs.runner import STDERR, STDOUT, Output, Reading
from tpuctl.core.ssh.pool import raise_file_limit

GAP, UNREAD, END = "gap", "unread", "end"  # marks, beside the wrapper's
_MARKS_AT_THE_END = 3
_SECONDS_TO_READ = 15  # of silence, where the log is not followed
_TRIES_TO_READ = 2
_QUEUED_BATCHES, _SECONDS_FOR_A_BATCH = 64, 0.05
_MISSING = b"tpuctl: some output may be missing here, since its node did not keep it\n"
_SECONDS_FOR_A_STATUS = 2  # from a log's end to the pod's saying that its container has ended


def rank_of(name: str) -> int:
    return int(name.partition(".")[0])


class PodLog:
    """It puts each batch of its pieces into `sink`, and the last is END. With no `place` it has only a copy."""

    def __init__(
        self,
        api: Api,
        record: Record,
        copy: JobCopy,
        name: str,
        place: Place | None,
        reading: Reading,
        sink: "queue.Queue[tuple[PodLog, list[Piece]]]",
    ) -> None:
        self.rank = rank_of(name)
        self.obstacle: TpuctlError | None = None
        self.was_opened = False
        self._api, self._copy, self._name, self._place, self._sink = api, copy, name, place, sink
        self._tail: deque[Piece] | None = None if reading.tail is None else deque(maxlen=reading.tail)
        self._last_marks: list[Piece] = []
        self._is_whole, self._expects_a_mark = reading.tail is None, record.is_ours and reading.tail is None
        self._cursor = Cursor()
        marks = mark_pattern(record.job) if record.is_ours else None
        self._splitter = Splitter(marks, by_line=reading.with_times or reading.tail is not None)
        self._has_ended, self._is_closed = threading.Event(), threading.Event()
        self._has_last_mark = self._is_replaced = False

    def note_container_ended(self, place: Place | None) -> None:
        """With none, it has been replaced, and a new request would get another's log."""
        self._place, self._is_replaced = place or self._place, place is None
        self._has_ended.set()

    def close(self) -> None:
        self._is_closed.set()
        self._has_ended.set()

    def run(self, *, follows: bool, is_offline: Callable[[], bool]) -> None:
        try:
            for chunk in self._copy.read(self._name) if self._is_whole or not self._place else ():
                self._pass_on(self._cursor.take(chunk))
            if self._place and not self._has_last_mark:
                self._read_from_the_node(follows=follows, is_offline=is_offline)
            self._add(self._splitter.rest())
            if self._place and self._place.last_mark and not (self._has_last_mark or self.obstacle):
                self._add([Piece(b"", None, GAP)])
        finally:
            self._end_the_tail()
            self._put([Piece(b"", None, END)])

    def _read_from_the_node(self, *, follows: bool, is_offline: Callable[[], bool]) -> None:
        """A followed log also ends when it is idle for long, or its kubelet restarts. So the last request reads on."""
        failures = 0
        while not (self._has_last_mark or self._is_replaced or self._is_closed.is_set()):
            is_last = not follows or self._has_ended.is_set()
            try:
                self._request(follows=not is_last and self._tail is None)
            except NotFoundError:
                return
            except TpuctlError as error:
                self.obstacle, failures = error, failures + 1
                is_hopeless = isinstance(error, (AccessError, InputError)) or failures >= _TRIES_TO_READ
                if is_last and is_hopeless and not (follows and is_offline()):
                    self._add([Piece(str(error).encode(), None, UNREAD)])
                    return
                self._is_closed.wait(PAUSES.pause_after(failures))
                while follows and is_offline() and not self._is_closed.is_set():  # the watches are trying for all
                    self._is_closed.wait(PAUSES.first)
                continue
            if is_last:
                return
            failures = 0
            if self._tail is None and not self._has_last_mark:
                self._has_ended.wait(_SECONDS_FOR_A_STATUS)
            self._end_the_tail()

    def _request(self, *, follows: bool) -> None:
        assert self._place
        query: dict[str, object] = {"container": self._place.container, "timestamps": "true"}
        if since := self._cursor.rewind():
            query["sinceTime"] = since
        elif self._tail is not None:
            query["tailLines"] = (self._tail.maxlen or 0) + _MARKS_AT_THE_END
        query |= {"follow": "true"} if follows else {}
        path = f"{own_path(self._place.pod.record)}/log"
        with self._api.opened("GET", path, None, None if follows else _SECONDS_TO_READ, **query) as chunks:
            self.obstacle, self.was_opened = None, True
            for chunk in chunks:
                text = self._cursor.take(chunk)
                if self._is_whole:
                    self._copy.add(self._name, text)
                self._pass_on(text)
                if self._is_closed.is_set() or self._has_last_mark:
                    return

    def _pass_on(self, text: bytes) -> None:
        if self._cursor.has_gap:
            self._cursor.has_gap = False
            self._add([*self._splitter.rest(), Piece(b"", None, GAP)])
        self._add(self._splitter.add(text))

    def _add(self, pieces: Iterable[Piece]) -> None:
        batch = list(pieces)
        if batch and self._expects_a_mark:  # the wrapper's first line says that nothing came before it
            self._expects_a_mark = False
            batch[:0] = [] if batch[0].mark in ("began", UNREAD) else [Piece(b"", None, GAP)]
        self._has_last_mark |= any(each.mark.startswith("ended") for each in batch)
        if self._tail is None:
            self._put(batch)
        else:
            self._tail += (each for each in batch if not each.mark)
            self._last_marks += (each for each in batch if each.mark)

    def _end_the_tail(self) -> None:
        if self._tail is not None:
            self._put([*self._tail, *self._last_marks])
            self._tail = None

    def _put(self, batch: list[Piece]) -> None:
        """The queue is short, so a slow reader holds up the node and costs no memory here."""
        while batch and not self._is_closed.is_set():
            try:
                return self._sink.put((self, batch), timeout=PAUSES.first)
            except queue.Full:
                continue
        return None


class Logs:
    """The readers of one job's logs, and the output that they have given."""

    def __init__(self, api: Api, record: Record, copy: JobCopy, reading: Reading) -> None:
        self.by_name: dict[str, PodLog] = {}
        self.unread: set[PodLog] = set()
        self.unreadable: set[int] = set()
        self._sink: queue.Queue[tuple[PodLog, list[Piece]]] = queue.Queue(_QUEUED_BATCHES)
        self._new = partial(PodLog, api, record, copy, reading=reading, sink=self._sink)
        self._positions = itertools.count(1)
        raise_file_limit(record.job.workers)

    def start(self, name: str, place: Place | None, *, follows: bool, is_offline: Callable[[], bool]) -> PodLog:
        log = self.by_name[name] = self._new(name, place)
        self.unread.add(log)
        start_thread(partial(log.run, follows=follows, is_offline=is_offline))
        return log

    def take(self, on_mark: Callable[[PodLog, Piece], None]) -> Iterator[Output]:
        """It waits a moment for some."""
        with suppress(queue.Empty):
            for count in range(_QUEUED_BATCHES):
                log, batch = self._sink.get(not count, _SECONDS_FOR_A_BATCH)
                for piece in batch:
                    if piece.mark == END:
                        self.unread.discard(log)
                    if piece.mark == UNREAD:
                        self.unreadable.add(log.rank)
                    if piece.mark in (GAP, UNREAD):
                        note = (
                            _MISSING if piece.mark == GAP else b"tpuctl: the log cannot be read: %s\n" % piece.content
                        )
                        yield Output(log.rank, STDERR, note, next(self._positions))
                    elif piece.mark:
                        on_mark(log, piece)
                    else:
                        yield Output(log.rank, STDOUT, piece.content, next(self._positions), 0, piece.time)

    def close(self) -> None:
        for log in self.unread:
            log.close()
