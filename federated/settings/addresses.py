"""A host and its port, as settings write them."""

import re


def host_and_port(address: str) -> tuple[str, int] | None:
    """An IPv6 address keeps its brackets."""
    found = re.fullmatch(
        r"([A-Za-z0-9][A-Za-z0-9.-]{0,252}|\[[0-9A-Fa-f:.]+\]):([0-9]{1,5})", address.strip()
    )
    return (found[1], int(found[2])) if found and 0 < int(found[2]) < 1 << 16 else None
