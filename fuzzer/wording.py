"""Phrases that messages and reports share."""

from collections.abc import Mapping, Sequence


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def moment(iso: str) -> str:
    return iso.replace("T", " ").replace("+00:00", " UTC")


def versions(environment: Mapping[str, str]) -> str:
    """Of every part but the device, which is named apart."""
    return ", ".join(f"{name} {version}" for name, version in environment.items() if name != "device")


def listed(names: Sequence[str], most: int = 20) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)
