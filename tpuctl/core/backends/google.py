"""The source for a TPU's name, which is looked for in the Cloud TPU API, and then on Compute Engine.

The second look is made only where the first finds no such name or is switched off, so a node costs no extra request.
If Compute Engine refuses, or has no such name either, the first answer stands.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from tpuctl.core.backends.cloud_tpu.source import SECONDS_FOR_A_HINT, CloudTpuSource
from tpuctl.core.backends.compute.names import parse_full_name
from tpuctl.core.base.errors import AccessError, NotFoundError, TpuctlError
from tpuctl.core.cluster import COMPUTE, TPU_API
from tpuctl.core.cluster.model import Tpu
from tpuctl.core.cluster.source import (
    KUBECTL_OPTIONS,
    LoginKeys,
    NotConfiguredError,
    Observation,
    SliceOrError,
    Source,
    check_distinct,
)
from tpuctl.core.cluster.targets import Target
from tpuctl.core.gcp.faults import BadRequestError, SwitchedOffError
from tpuctl.core.gcp.names import is_resource_id

if TYPE_CHECKING:
    from tpuctl.core.backends.compute.source import ComputeSource

_Answers = dict[Target, list[SliceOrError]]


class GoogleSource(Source):
    """`only` keeps it to one of the two. `compute` is called only where it is needed, and gives the same each time."""

    takes = "the names of TPUs"
    is_live = True

    def __init__(self, cloud_tpu: CloudTpuSource, compute: "Callable[[], ComputeSource]", only: str | None) -> None:
        self._cloud_tpu = cloud_tpu
        self._compute = compute
        self._only = only
        self._on_compute: set[Target] = set()

    def handles(self, target: Target) -> bool:
        if parse_full_name(target.name):
            return self._only in (None, COMPUTE)
        may_be_on_compute = self._only == COMPUTE and not (target.queued or target.is_full_name)
        return is_resource_id(target.name) and (self._only in (None, TPU_API) or may_be_on_compute)

    def ignored_options(self, targets: Sequence[Target]) -> Sequence[str]:
        of_the_other = {TPU_API: ("compute_endpoint",), COMPUTE: ("api_version",)}
        return (*KUBECTL_OPTIONS, *of_the_other.get(str(self._only), ()))

    def full_name(self, tpu: Tpu) -> str:
        if tpu.source == COMPUTE:
            return self._compute().full_name(tpu)
        return Target(str(tpu.name), tpu.project, tpu.zone).full_name

    def login_keys(self, tpu: Tpu) -> LoginKeys:
        return (self._compute() if tpu.source == COMPUTE else self._cloud_tpu).login_keys()

    def observe(self, targets: Sequence[Target]) -> Observation:
        check_distinct(targets)
        self._on_compute |= {each for each in targets if self._only == COMPUTE or parse_full_name(each.name)}
        answers = self._from_cloud_tpu([target for target in targets if target not in self._on_compute])
        not_found = [target for target, (first, *_) in answers.items() if self._may_be_on_compute(target, first)]
        if on_compute := [target for target in targets if target in self._on_compute]:
            answers |= zip(on_compute, self._compute().look_at(on_compute), strict=True)
        if not_found:
            answers |= self._second_answers(not_found, answers)
        self._point_to_other_zone(targets, answers)
        notes = self._cloud_tpu.notes | (self._compute().notes if self._on_compute else set())
        return Observation.of([outcome for target in targets for outcome in answers[target]], sorted(notes))

    def _from_cloud_tpu(self, targets: Sequence[Target]) -> _Answers:
        try:
            return dict(zip(targets, self._cloud_tpu.look_at(targets), strict=True)) if targets else {}
        except SwitchedOffError as error:  # in a search of all zones
            return {target: [SwitchedOffError(str(error), error.hint)] for target in targets}

    def _may_be_on_compute(self, target: Target, answer: SliceOrError) -> bool:
        is_open = self._only is None and not (target.queued or target.is_full_name)
        return is_open and isinstance(answer, (NotFoundError, SwitchedOffError))

    def _second_answers(self, targets: Sequence[Target], first_answers: _Answers) -> _Answers:
        """Those that take the place of the first."""
        try:
            answers = dict(zip(targets, self._compute().look_at(targets), strict=True))
        except (NotConfiguredError, AccessError):
            return {}
        for target in targets:
            first, second = first_answers[target][0], answers[target][0]
            if not isinstance(second, TpuctlError):
                self._on_compute.add(target)
            elif isinstance(second, (NotFoundError, AccessError, BadRequestError)) and isinstance(first, TpuctlError):
                first.args = (f"{first}; {_in_brief(second)}",)
                del answers[target]
        return answers

    def _point_to_other_zone(self, targets: Sequence[Target], answers: _Answers) -> None:
        """Give a better hint for the first name that is not in its zone, which is the one that will be reported."""
        for target in targets:
            if isinstance(error := answers[target][0], NotFoundError):
                with suppress(TpuctlError):
                    zones = [] if target in self._on_compute else self._cloud_tpu.other_zones(target)
                    if not zones and (self._only == COMPUTE or self._may_be_on_compute(target, error)):
                        zones = self._compute().other_zones(target, SECONDS_FOR_A_HINT)
                    if zones:
                        error.hint = f"There is one of that name in {', '.join(zones)}: give that as `zone`."
                return


def _in_brief(second: TpuctlError) -> str:
    if isinstance(second, NotFoundError):
        return "Compute Engine has no TPU of that name"
    return "Compute Engine refused a look, and `source='compute'` shows why"
