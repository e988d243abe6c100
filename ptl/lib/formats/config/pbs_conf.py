"""``pbs.conf`` and ``pbs_environment``: lines of ``NAME=value``."""

from collections.abc import Mapping


def parse_conf(text: str) -> dict[str, str]:
    """Return the settings in the file, without its comments and blank lines."""
    lines = (line.strip() for line in text.removeprefix("\ufeff").splitlines())
    pairs = (line.split("=", 1) for line in lines if "=" in line and not line.startswith("#"))
    return {name.strip(): value.strip() for name, value in pairs}


def format_conf(settings: Mapping[str, object]) -> str:
    """Return the file that holds these settings."""
    return "".join(f"{name}={value}\n" for name, value in settings.items())
