"""A view of one attempt at a workload, which outlives its connections. It makes one request for each pod's log."""

import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from tpuctl.core.backends.gke.run import control
from tpuctl.core.backends.gke.run.api import Api, ForbiddenError, own_path
from tpuctl.core.backends.gke.run.attempt import Attempt, Trace
from tpuctl.core.backends.gke.run.copies import JobCopy
from tpuctl.core.backends.gke.run.log_text import Piece
from tpuctl.core.backends.gke.run.observer import Observer
from tpuctl.core.backends.gke.run.pod_logs import END, Logs, PodLog, rank_of
from tpuctl.core.backends.gke.run.records import Record
from tpuctl.core.backends.gke.run.wrapper import Ending
from tpuctl.core.base.errors import AccessError, TpuctlError
from tpuctl.core.base.messages import ignore, news, step
from tpuctl.core.base.threads import in_parallel, start_thread
from tpuctl.core.inputs.fields import Field
from tpuctl.core.jobs.model import Notice, RankResult
from tpuctl.core.jobs.ranks import ranks_text
from tpuctl.core.jobs.runner import Contact, Output, Reading, Role, StopManner, Watch
from tpuctl.core.ssh.records import warn_of_what_is_left

_SECONDS_BETWEEN_UPDATES, _SHARE_FOR_UPDATES = 0.03, 0.2  # each looks at every pod
_SECONDS_FOR_OTHER_NEWS, _SECONDS_TO_ANSWER, _SECONDS_BETWEEN_TRIES = 0.3, 4, 1


class AttemptWatch(Watch):
    """It first gives the output of earlier pods that only the copy has, unless the `attempt` follows one that was seen.

    `on_tick` is called with the attempt a few times a second.
    """

    def __init__(
        self,
        api: Api,
        seen: Observer,
        record: Record,
        attempt: Attempt,
        copy: JobCopy,
        role: Role,
        reading: Reading,
        ranks: Sequence[int] | None = None,
        on_tick: Callable[[Attempt], None] = lambda _: None,
    ) -> None:
        self.job, self.attempt = record.job, attempt
        self._api, self._seen, self._record, self._role, self._on_tick = api, seen, record, role, on_tick
        self._chosen = ranks and set(ranks)
        self._logs = Logs(api, record, copy, reading)
        self._earlier = deque(() if attempt.follows_another else self._earlier_logs(copy, reading))
        self._traces: dict[PodLog, Trace] = {}
        self._results: list[RankResult] = []
        self._has_news, self._next_update = True, 0.0
        self._word: control.Word | None = None
        self._told: dict[str, str] = {}  # by a pod's uid
        self._telling: threading.Thread | None = None
        self._answers: dict[int, bool] = {}  # since `ask`, by rank
        self._said: set[str] = set()
        self._unplaced: set[int] = set()
        self._is_offline = self._is_taken = False
        self._update()

    @property
    def is_read(self) -> bool:
        is_over = self._role == "read" or not any(each.is_pending for each in self._results)
        return is_over and not (self._logs.unread or self._earlier or self._has_news)

    @property
    def unreadable(self) -> set[int]:
        return self._logs.unreadable

    @property
    def has_every_log(self) -> bool:
        """A node goes on serving a log that is open, though its pod is deleted."""
        return not (self._earlier or self._has_news) and all(
            each.was_opened or each.obstacle for each in self._logs.unread
        )

    def read(self) -> Sequence[Output]:
        if refusal := next((log.obstacle for log in self._traces if isinstance(log.obstacle, ForbiddenError)), None):
            raise refusal
        batch = list(self._logs.take(self._note_mark))
        if (now := time.monotonic()) >= self._next_update:
            self._update()
            self._next_update = now + max(_SECONDS_BETWEEN_UPDATES, (time.monotonic() - now) / _SHARE_FOR_UPDATES)
        return batch

    def ranks(self) -> Sequence[RankResult]:
        return self._results

    def contacts(self) -> Mapping[int, Contact]:
        """A node that is lost is not marked for most of a minute, so it is its kubelet that has to answer."""
        taken, contacts = self.attempt.taken if self._is_taken else {}, {}
        failing = {log.rank for log in self._logs.unread if log.obstacle}
        for rank in (each.rank for each in self._results):
            trace = self.attempt.traces[rank]
            is_silent = self._is_offline or rank in failing or self._answers.get(rank) is False
            is_silent |= rank in taken and (trace.is_gone or bool(trace.place and trace.place.pod.seems_stranded))
            notice: Notice = "preemption" if rank in taken else "none"
            contacts[rank] = Contact(is_silent and self._role != "read", notice, self._answers.get(rank, False))
        return contacts

    def ask(self) -> None:
        self._answers = answers = {}

        def probe(trace: Trace) -> None:
            answers[trace.rank] = not trace.is_running or trace.is_read or self._answers_now(trace)

        def ask_all() -> None:
            time.sleep(_SECONDS_FOR_OTHER_NEWS)
            with suppress(TpuctlError):
                self._seen.look_now()
            time.sleep(2 * _SECONDS_BETWEEN_UPDATES)
            in_parallel(probe, self.attempt.traces)

        start_thread(ask_all)

    def stop(self, manner: StopManner) -> None:
        if self._record.is_ours:
            is_taken = manner == "spare-saving" and self.attempt.is_taken
            self._word = "kill" if manner == "at-once" else "restart" if is_taken else "stop"
            self.attempt.is_stopping = self._has_news = True
            self._update()

    def close(self, *, has_seen_end: bool = False) -> None:
        self._logs.close()
        step()
        warn_of_what_is_left({rank: ["unplaced"] for rank in self._unplaced})
        self._unplaced.clear()

    def _earlier_logs(self, copy: JobCopy, reading: Reading) -> list[str]:
        """With a tail, only the last of a rank that has no pod now."""
        present = {each.log_name for each in self.attempt.traces if each.has_started}
        names = [name for name in copy.names() if name not in present and self._is_chosen(rank_of(name))]
        if reading.tail is not None:
            ranks = set(map(rank_of, present))
            names = list({rank_of(name): name for name in names if rank_of(name) not in ranks}.values())
        return sorted(names, key=lambda name: (name.split(".")[1], rank_of(name)))

    def _is_chosen(self, rank: int) -> bool:
        return not self._chosen or rank in self._chosen

    def _update(self) -> None:
        if self._seen.refresh() or self._has_news:
            self.attempt.update()
            self._has_news, self._is_taken = False, self.attempt.is_taken
            results = self.attempt.results(waits_for_kubernetes=self._role != "read")
            self._results = [each for each in results if self._is_chosen(each.rank)]
            if any((ending := each.ending) and ending.reason == "setup" for each in self.attempt.traces):
                self.job = self.job._replace(is_setup=True)
            self._follow_pods()
            self._say_what_has_changed()
        elif self._earlier:
            self._follow_pods()
        if self._role != "read":
            self._note_connection()
            self._pass_on_the_word()
            self._on_tick(self.attempt)

    def _follow_pods(self) -> None:
        """The earlier logs go one by one, and first."""
        start = partial(self._logs.start, follows=self._role != "read", is_offline=lambda: bool(self._seen.obstacle))
        if self._earlier and not self._logs.unread:
            start(self._earlier.popleft(), None)
        if self._logs.unread - self._traces.keys():
            return
        for trace in self.attempt.traces:
            if trace.has_started and not self._is_chosen(trace.rank):
                trace.is_read = True
            elif trace.has_started and trace.log_name not in self._logs.by_name:
                trace.is_read = False
                self._traces[start(trace.log_name, trace.place)] = trace
        for log, trace in self._traces.items():
            if self._logs.by_name[trace.log_name] is not log or self.attempt.traces[trace.rank] is not trace:
                log.note_container_ended(None)
            elif not trace.is_running:
                log.note_container_ended(trace.place)

    def _note_mark(self, log: PodLog, piece: Piece) -> None:
        self._has_news, (word, *rest) = True, piece.mark.split()
        if (trace := self._traces.get(log)) is None or self._logs.by_name.get(trace.log_name) is not log:
            return
        trace.is_read |= word == END
        trace.is_set_up |= word == "set-up"
        trace.was_signalled |= word == "signal"
        if word == "ended":
            trace.marked = Ending(int(rest[0]), rest[1], piece.time or time.time())
        if word == "unplaced":
            self._unplaced.add(trace.rank)

    def _pass_on_the_word(self) -> None:
        """To each pod as it comes, and again after a failure."""
        traces = self.attempt.traces
        word = self._word or ("go" if self._role == "own" and all(each.is_set_up for each in traces) else None)
        if word and not (self.attempt.is_halted or (self._telling and self._telling.is_alive())):
            places = [each.place for each in traces if each.place and each.place.pod.is_live and not each.is_gone]
            if untold := {each.uid: each.pod.record for each in places if self._told.get(each.uid) != word}:
                self._telling = start_thread(partial(self._tell, untold, word))

    def _tell(self, pods: Mapping[str, Field], word: control.Word) -> None:
        try:
            try:
                control.tell(self._api, pods.values(), word, 0)
            except AccessError:
                if word in ("stop", "kill"):  # the pods then get a TERM from Kubernetes
                    self.attempt.is_halted = True
                    control.halt(self._api, self._seen.owner, 0)
            self._told |= dict.fromkeys(pods, word)
        except TpuctlError:
            self.attempt.is_halted = False
            time.sleep(_SECONDS_BETWEEN_TRIES)

    def _answers_now(self, trace: Trace) -> bool:
        assert trace.place
        path, query = f"{own_path(trace.place.pod.record)}/log", {"container": trace.place.container, "tailLines": 0}
        with suppress(TpuctlError), self._api.opened("GET", path, None, _SECONDS_TO_ANSWER, **query):
            return True
        return False

    def _note_connection(self) -> None:
        obstacle = self._seen.obstacle
        if obstacle and not self._is_offline:
            cure = f". {obstacle.hint}" if isinstance(obstacle, AccessError) else ""
            news(f"lost the connection to the cluster; reconnecting, while the job runs on: {obstacle}{cure}")
        elif self._is_offline and not obstacle:
            news("reconnected to the cluster")
        self._is_offline = obstacle is not None

    def _say_what_has_changed(self) -> None:
        ranks_by_cause: dict[str, list[int]] = {}
        for rank, cause in self.attempt.taken.items() if self._is_taken else ():
            ranks_by_cause.setdefault(cause, []).append(rank)
        for trace in self.attempt.traces:
            if trouble := trace.trouble:
                ranks_by_cause.setdefault(trouble, []).append(trace.rank)
        for cause, ranks in ranks_by_cause.items():
            if cause not in self._said:
                self._said.add(cause)
                news(f"{ranks_text(ranks)}: {cause}")


class CopyWatch(Watch):
    """Of a job that has ended and gone, of which only the copy is left."""

    def __init__(
        self,
        api: Api,
        record: Record,
        copy: JobCopy,
        results: Sequence[RankResult],
        reading: Reading,
        ranks: Sequence[int] | None,
    ) -> None:
        self.job = record.job
        self._results = [each for each in results if not ranks or each.rank in ranks]
        self._logs = Logs(api, record, copy, reading)
        self._names = deque(name for name in copy.names() if not ranks or rank_of(name) in ranks)

    @property
    def is_read(self) -> bool:
        return not (self._names or self._logs.unread)

    def read(self) -> Sequence[Output]:
        if self._names and not self._logs.unread:
            self._logs.start(self._names.popleft(), None, follows=False, is_offline=bool)
        return list(self._logs.take(ignore))

    def ranks(self) -> Sequence[RankResult]:
        return self._results if self.is_read else [each._replace(outcome="running") for each in self._results]

    def contacts(self) -> Mapping[int, Contact]:
        return {each.rank: Contact(notice="none", has_answered=True) for each in self._results}

    def ask(self) -> None:
        pass

    def stop(self, manner: StopManner) -> None:
        pass

    def close(self, *, has_seen_end: bool = False) -> None:
        self._logs.close()
