"""What a caller hears of work on the workers while it goes on."""


class JobListener:
    """This one ignores everything."""

    def progress(self, activity: str, done: int, total: int, *, in_bytes: bool = False) -> None:
        """How far a step has come. It is called often, and is meant for a terminal."""

    def settled(self) -> None:
        """No step is under way any more."""

    def news(self, message: str) -> None:
        """Something that is worth a line in a log."""

    def waiting(self, condition: str) -> None:
        """What a wait is for, each time that this changes."""

    def output(self, rank: int, stream: int, lines: bytes) -> None:
        """Lines as a worker wrote them, on stream 1 or 2. A line that is cut, or is the very last, has no end."""
