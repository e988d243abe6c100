"""Truth, as people type it."""

_TRUTH = dict.fromkeys(("y", "yes", "t", "true", "on", "1"), True) | dict.fromkeys(
    ("n", "no", "f", "false", "off", "0"), False
)


def to_bool(text: str) -> bool:
    """Read ``yes``, ``True``, ``0`` and the like; raise ``ValueError`` for anything else."""
    try:
        return _TRUTH[text.strip().lower()]
    except KeyError:
        raise ValueError(f"{text!r} is neither true nor false") from None
