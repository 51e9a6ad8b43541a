"""The planning request: what a caller asks for, and the checks that need no model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tpuctl.core.base.arguments import (
    check_fields,
    flag,
    mapping_of,
    number,
    one_of,
    optional,
    positive_count,
    texts,
    whole_number,
    wrong_argument,
)
from tpuctl.core.base.errors import InputError
from tpuctl.core.base.frozen import FrozenDict
from tpuctl.core.base.limits import MAX_MODEL_SIZE, MAX_SLICES, MAX_TYPES
from tpuctl.core.placement.request import MeshArgument, mesh_argument
from tpuctl.core.planning import CACHE_PRECISIONS, DEFAULT_SEQ, OPTIMIZERS, PRECISIONS, REMATS

_LARGEST_AMOUNT = 1e24  # so that no product of them overflows


@dataclass(frozen=True, kw_only=True)
class PlanRequest:
    """The options of `tpuctl plan`, under the same names, but for `types` and `prices`. `within` is in seconds."""

    serve: bool = False
    prompt: int | None = None
    seq: int = DEFAULT_SEQ
    batch: int | None = None
    types: Sequence[str] = ()
    slices: int | None = None
    mesh: MeshArgument | None = None
    remat: str | None = None
    precision: str | None = None
    cache_precision: str | None = None
    accumulate: int | None = None
    optimizer: str | None = None
    tokens: float | None = None
    within: float | None = None
    prices: Mapping[str, float] = field(default_factory=FrozenDict)

    def __post_init__(self) -> None:
        check_fields(
            self,
            serve=flag,
            prompt=optional(whole_number),
            seq=_count,
            batch=optional(_count),
            types=texts,
            slices=optional(positive_count),
            mesh=optional(mesh_argument),
            remat=optional(one_of(REMATS)),
            precision=optional(one_of(PRECISIONS)),
            cache_precision=optional(one_of(CACHE_PRECISIONS)),
            accumulate=optional(_count),
            optimizer=optional(one_of(OPTIMIZERS)),
            tokens=optional(_amount),
            within=optional(_amount),
            prices=mapping_of(_amount),
        )
        self._check_together()

    def _check_together(self) -> None:
        for name in ("remat", "accumulate", "optimizer") if self.serve else ("prompt", "cache_precision"):
            if getattr(self, name) is not None:
                job, hint = (
                    ("training", "Leave it out, or `serve`.") if self.serve else ("serving", "Add `serve=True`.")
                )
                raise InputError(f"`{name}` is only for {job}", hint)
        if self.prompt is not None and not 0 <= self.prompt < self.seq:
            hint = "`seq` counts a request's input and its output, so make it the longer."
            raise InputError(f"`prompt` is {self.prompt}, and must be from 0 to {self.seq - 1}", hint)
        if self.within is not None and self.tokens is None:
            raise InputError("`within` needs `tokens`", "Say how many tokens the job has.")
        if self.batch and self.batch % (self.accumulate or 1):
            cause = f"a batch of {self.batch} cannot be cut into {self.accumulate} equal parts"
            raise InputError(cause, "Make `batch` a multiple of `accumulate`.")
        for name, count, most in (("slices", self.slices or 0, MAX_SLICES), ("types", len(self.types), MAX_TYPES)):
            if count > most:
                raise InputError(f"{count:,} {name} are past the limit of {most:,}", "Ask for fewer.")


def _count(name: str, value: Any) -> int:
    if (count := positive_count(name, value)) > MAX_MODEL_SIZE:
        raise wrong_argument(name, f"at most {MAX_MODEL_SIZE:,}", count)
    return count


def _amount(name: str, value: Any) -> float:
    if not 1 / _LARGEST_AMOUNT < (amount := number(name, value)) < _LARGEST_AMOUNT:
        raise wrong_argument(name, "above 0 and below 1e24", amount)
    return amount
