"""The providers of one command, as one. A list of types may need two, and a name may be taken in either."""

from collections.abc import Mapping, Sequence

from tpuctl.core.provision.provider import Accepted, Ask, Delete, Look, Provider, Reply, Seen, Unread, Write


class Providers:
    """By their sources. An operation's name gets its source in front, so that it is read where it came from."""

    def __init__(self, providers: Mapping[str, Provider]) -> None:
        self._providers = providers

    def find(self, look: Look, seconds: float) -> Seen | Unread:
        whole = Seen(())
        for source, provider in self._providers.items():
            names = {each.removeprefix(f"{source} "): each for each in look.operations if each.startswith(f"{source} ")}
            held = look.held if look.held and look.held.target.source == source else None
            seen = provider.find(look._replace(operations=tuple(names), held=held), seconds)
            if isinstance(seen, Unread):
                return seen
            whole = Seen(
                (*whole.allocations, *seen.allocations),
                {**whole.finished, **{names[name]: refusal for name, refusal in seen.finished.items()}},
                {**whole.closed, **seen.closed},
                whole.vanished or seen.vanished,
            )
        return whole

    def next_writes(self, action: Ask | Delete) -> Sequence[Write]:
        return self._providers[action.target.source].next_writes(action)

    def send(self, action: Ask | Delete, seconds: float) -> Reply:
        source = action.target.source
        reply = self._providers[source].send(action, seconds)
        return Accepted(f"{source} {reply.operation}") if isinstance(reply, Accepted) and reply.operation else reply
