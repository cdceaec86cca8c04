"""The errors that users are meant to read."""


class InputError(ValueError):
    """Something the user can put right. The text names the cause and the remedy, and no subject."""


class SubjectError(InputError):
    """An input error whose full text names a subject or a file, and so must stay at the site.

    Only `cause` may be sent to the coordinator.
    """

    def __init__(self, detail: str, *, cause: str) -> None:
        super().__init__(detail)
        self.cause = cause


class SiteError(RuntimeError):
    """One or more sites could not answer. Holds only what they may tell the coordinator."""

    def __init__(self, causes: dict[str, str], *, is_input_error: bool = False) -> None:
        super().__init__("\n".join(f"Site {name!r}: {cause}" for name, cause in causes.items()))
        self.causes = causes
        self.is_input_error = is_input_error
