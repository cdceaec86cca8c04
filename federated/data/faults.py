"""Errors about a site's files: the full text stays here, and only a fixed cause may leave."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from federated.errors import InputError, SubjectError
from federated.mappings import collect

_EXAMPLES = 3


def fault(where: object, cause: str, facts: str = "") -> SubjectError:
    """`cause` says what is wrong and then what to do, and holds nothing read from the data.

    `facts` may, and is put between the two.
    """
    sentences = re.split(r"(?<=\.) ", cause, maxsplit=1)
    sentences.insert(1, facts)
    return SubjectError(f"{where}: {' '.join(filter(None, sentences))}", cause=cause)


@contextmanager
def kept_at_site(cause: str) -> Iterator[None]:
    """The general readers quote paths and cells in their errors."""
    try:
        yield
    except SubjectError:
        raise
    except InputError as error:
        raise SubjectError(str(error), cause=cause) from None


def summarise(faults: Sequence[SubjectError]) -> list[str]:
    """A few examples of each cause."""
    by_cause = collect((found.cause, str(found)) for found in faults)
    lines = []
    for details in map(list, map(dict.fromkeys, by_cause.values())):
        lines += details[:_EXAMPLES]
        if len(details) > _EXAMPLES:
            lines.append(f"… and {len(details) - _EXAMPLES} more like this.")
    return lines


def combine(faults: Sequence[SubjectError]) -> SubjectError:
    return SubjectError("\n".join(summarise(faults)), cause=" ".join(dict.fromkeys(f.cause for f in faults)))
