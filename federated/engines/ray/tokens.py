"""The file that holds a cluster's secret."""

import re
import secrets
from pathlib import Path

from federated.errors import InputError
from federated.storage.files import restrict
from federated.storage.kept import write_new

_LONGEST_TOKEN = 4096


def make_token(path: Path) -> None:
    write_new(path, secrets.token_hex().encode(), private=True)


def read_token(path: Path) -> str:
    remedy = "Copy the token file from the cluster's head."
    try:
        with path.open("rb") as file:
            content = file.read(2 * _LONGEST_TOKEN)
    except OSError as error:
        raise InputError(f"The cluster's token {path} cannot be read: {error.strerror}. {remedy}") from None
    token = content.decode("utf-8-sig", errors="replace").strip()
    if not re.fullmatch(f"[!-~]{{16,{_LONGEST_TOKEN}}}", token):
        raise InputError(
            f"{path} does not hold a token, which is one word of 16 or more characters. {remedy}"
        )
    restrict(path)  # a copy is usually readable by all, and whoever reads it can run code on every node
    return token
