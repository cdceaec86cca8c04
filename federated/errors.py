"""The errors that users are meant to read."""

from collections.abc import Iterable, Iterator, Mapping

from federated.mappings import Value, collect


class InputError(ValueError):
    """Something the user can put right. The text names the cause and the remedy, and no subject."""


class SubjectError(InputError):
    """An input error whose full text names a subject or a file, and so must stay at the site.

    Only `cause` may be sent to the coordinator.
    """

    def __init__(self, detail: str, *, cause: str) -> None:
        super().__init__(detail)
        self.cause = cause


def sites_by(values: Mapping[str, Value]) -> dict[Value, str]:
    """For messages: the sites that have each value, as in "sites 'a', 'b'"."""
    names = collect((value, repr(name)) for name, value in values.items())
    return {value: f"site{'s' * (len(found) > 1)} {', '.join(found)}" for value, found in names.items()}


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
