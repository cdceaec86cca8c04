"""The errors that users are meant to read. Of one about a site's files, only a fixed cause may leave."""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from federated.mappings import Value, collect

_EXAMPLES = 3


class InputError(ValueError):
    """Something the user can put right. The text names the cause and the remedy, and no subject."""


class SubjectError(InputError):
    """An input error whose full text names a subject or a file, and so must stay at the site.

    Only `cause` may be sent to the coordinator.
    """

    def __init__(self, detail: str, *, cause: str) -> None:
        super().__init__(detail)
        self.cause = cause

    def __reduce__(self) -> tuple[object, ...]:
        """So that a worker can return one."""
        return partial(SubjectError, cause=self.cause), self.args


def sites_by(values: Mapping[str, Value]) -> dict[Value, str]:
    """For messages: the sites that have each value, as in "sites 'a', 'b'"."""
    names = collect((value, repr(name)) for name, value in values.items())
    return {value: f"site{'s' * (len(found) > 1)} {', '.join(found)}" for value, found in names.items()}


def check_groups_within_sites(members: Iterable[tuple[Hashable, Hashable]], harm: str) -> None:
    """`members` is each subject's group and site. Only in simulation can anyone see them all."""
    if any(len(sites) > 1 for sites in collect(set(members)).values()):
        raise InputError(
            f"A group has subjects at more than one site. {harm}. Keep each group at one site; or, if the "
            "sites merely reuse codes, put the site's name in each code."
        )


def by_reason(reasons: Mapping[str, str]) -> Iterator[str]:
    """A line for each reason, with the models that it stopped."""
    names = collect((reason.replace("\n", " "), name) for name, reason in reasons.items())
    return (f"{', '.join(some)}: {reason}" for reason, some in names.items())


class SitesRestarted(Exception):
    """These sites lost what they held in memory, and are back. The study goes on from its checkpoints."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = tuple(names)
        super().__init__(", ".join(map(repr, self.names)))


class SiteError(RuntimeError):
    """One or more sites could not answer. Holds only what they may tell the coordinator."""

    def __init__(self, causes: dict[str, str], *, is_input_error: bool = False) -> None:
        super().__init__("\n".join(f"At {names}: {cause}" for cause, names in sites_by(causes).items()))
        self.causes = causes
        self.is_input_error = is_input_error


class SitesLeft(SiteError):
    """These sites were revoked during a study, and enough remain to start it again."""

    def __init__(self, names: Iterable[str]) -> None:
        super().__init__(dict.fromkeys(names, "It has left the consortium."))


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


@contextmanager
def in_block(name: str) -> Iterator[None]:
    """Says which block of features an error is about, if it has a name."""
    try:
        yield
    except (InputError, SiteError) as error:
        error.args = (f"In block {name}: {error}",) if name else error.args
        raise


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
