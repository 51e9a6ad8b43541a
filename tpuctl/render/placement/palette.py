"""The colours of replicas in a picture. They are light, so that black labels read on them, and neighbours differ."""

_COLOURS = (
    *("#87d7ff", "#ffd787", "#afd787", "#ffafd7", "#d7afff", "#87d7af"),
    *("#ffaf87", "#d7d7af", "#afafff", "#ffffaf", "#afffff"),
)


def colour_of(replica: int) -> str:
    return _COLOURS[replica % len(_COLOURS)]
