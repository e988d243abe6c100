"""The one rule for short host names."""


def short_name(host: str) -> str:
    """Return a host's name without its domain. An address has none."""
    return host if host.replace(".", "").isdigit() else host.partition(".")[0]
