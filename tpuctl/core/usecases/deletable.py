"""What the names of a delete stand for, in whichever API has them, and what else has those names."""

from collections.abc import Mapping, Sequence

from tpuctl.core.backends.registry import Backends, taken_apart
from tpuctl.core.base.errors import AccessError, ApiError, GarbledReplyError, InputError, NotFoundError, TpuctlError
from tpuctl.core.base.messages import detail, news, warn
from tpuctl.core.base.threads import in_parallel
from tpuctl.core.cluster.model import OVER
from tpuctl.core.cluster.source import NotConfiguredError
from tpuctl.core.cluster.targets import Target, not_a_name
from tpuctl.core.gcp.faults import BadRequestError, SwitchedOffError
from tpuctl.core.provision.provider import Allocation, Provider

Named = dict[Target, list[Allocation]]
_SECONDS_ELSEWHERE = 15
_OUT_OF_USE = (NotConfiguredError, SwitchedOffError)
_REFUSALS = (NotConfiguredError, AccessError, BadRequestError, NotFoundError, GarbledReplyError)


def find_named(backends: Backends, providers: Mapping[str, Provider], given: Sequence[Target], seconds: float) -> Named:
    """Each name is in the first source that has it, as it is for `resolve`.

    A source that is not in use here is passed over. So is one that refuses us, unless it is the first and no other
    has the name: a TPU must not pass for gone.
    """
    for target in given:
        if not any(provider.takes(target) for provider in providers.values()):
            raise InputError(str(not_a_name(target.name)), "Give the name of a TPU, or check `source`.")
    named: Named = {each if taken_apart(each)[1] else backends.default_place.placed(each): [] for each in given}
    errors: dict[Target, list[TpuctlError | None]] = {target: [] for target in named}
    for provider in providers.values():
        if missing := [target for target, found in named.items() if not found and provider.takes(target)]:
            error = None
            try:
                named |= zip(missing, provider.find_named(missing, seconds), strict=True)
            except _REFUSALS as refusal:
                error = refusal
            for target in missing:
                errors[target].append(error)
    for target in (target for target, found in named.items() if not found):
        _check_was_looked_for(errors[target])
        news(f"nothing{f' in {target.searched}' if target.zone else ''} has the name {target.name}")
    return named


def find_dead(providers: Mapping[str, Provider], seconds: float) -> list[Allocation]:
    found: list[Allocation] = []
    errors: list[TpuctlError | None] = []
    for provider in providers.values():
        try:
            found += provider.find_dead(seconds)
            errors.append(None)
        except TpuctlError as error:
            errors.append(error)
    _check_was_looked_for(errors, has_found=bool(found))
    return found


def _check_was_looked_for(errors: Sequence[TpuctlError | None], *, has_found: bool = False) -> None:
    first = errors[0]
    is_excused = isinstance(first, _OUT_OF_USE) or (has_found and isinstance(first, AccessError))
    if first and (all(errors) or not is_excused):
        raise first
    for error in filter(None, errors):
        (detail if isinstance(error, _OUT_OF_USE) else warn)(f"one source was not searched: {error}")


def report_namesakes(providers: Mapping[str, Provider], named: Named, *, must_be_gone: bool) -> None:
    """For those in other zones or APIs, which are left. A clean-up step must not pass while one of them bills."""
    short = {given: taken_apart(given)[0] for given in named}
    targets = list({Target(each.name, each.project) for each in short.values()})

    def search(provider: Provider) -> list[Allocation]:
        return provider.find_everywhere(list(filter(provider.takes, targets)), _SECONDS_ELSEWHERE)

    answers = in_parallel(search, list(providers.values()))
    with_tpus = {given for given, found in named.items() if any(each.status != "partial" for each in found)}
    for answer in answers:
        if isinstance(answer, ApiError) and len(with_tpus) < len(named):
            warn(f"not every zone could be searched for the name: {answer}")
    meant = {identity for found in named.values() for each in found for identity in each.identities}
    others = [each for found in answers if isinstance(found, list) for each in found if each.identity not in meant]
    missed = []
    for given, target in short.items():
        for other in others:
            if (other.whole.name, other.whole.project) == (target.name, target.project):
                is_exact = given.is_full_name or given != target
                if must_be_gone and not (given in with_tpus or is_exact or other.status in OVER):
                    missed.append(other)
                else:
                    warn(f"{other} has that name too, and is left {other.state}; {other.deleting_command} deletes it")
    if missed:
        cause = f"no TPU of that name was deleted, but {'; '.join(each.condition for each in missed)}"
        raise InputError(cause, f"If that is the one, run {' and '.join(each.deleting_command for each in missed)}.")
