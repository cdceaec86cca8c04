"""Which file belongs to which subject."""

import glob
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from federated.data.faults import fault
from federated.data.subjects.table import TOKEN, Ids, id_key

MAX_WILDCARDS = 12
_SPECIAL = re.compile(r"(\*\*/|\*+|\?|\{id\}|\{site\})")
_WILD = {"**/": "(?:[^/]+/)*", "?": "[^/]"}
_ID_IS_FIXED = re.compile(r"[^*?{]*\{id\}[^*?{/]*(/|$)")  # only one text can stand for it
_NOT_INSIDE_A_TOKEN = r"(?!(?<=\d)\d)(?!(?<=[^\W\d_])[^\W\d_])"


@dataclass(frozen=True)
class Pattern:
    """A path with `{id}`, and perhaps `{site}`, `*`, `?` and `**/`."""

    root: Path  # the folders before the first of these
    text: str

    @classmethod
    def parse(cls, path: Path) -> "Pattern":
        fixed = next(i for i, part in enumerate(path.parts) if _SPECIAL.search(part))
        text = "/".join(path.parts[fixed:])
        if len(_SPECIAL.findall(text)) > MAX_WILDCARDS:
            raise fault(path, f"`files` has more than {MAX_WILDCARDS} wildcards. Simplify it.")
        return cls(Path(*path.parts[:fixed]), text)

    def at_site(self, site: str) -> "Pattern":
        return Pattern(self.root, self.text.replace("{site}", site))

    def files(self) -> list[Path]:
        parts = _SPECIAL.split(self.text)
        parts[::2] = map(glob.escape, parts[::2])
        wild = re.sub(r"(?:\*(?!\*/)|\{id\}|\{site\})+", "*", "".join(parts))
        names = glob.glob(wild, root_dir=self.root, recursive=True)  # noqa: PTH207  (follows links, skips dot files)
        return [self.root / name for name in sorted(set(names)) if not (self.root / name).is_dir()]

    def owners(self, path: Path, ids: Ids) -> set[str]:
        """The ids that can stand for `{id}`, if one is among `ids`."""
        name = path.relative_to(self.root).as_posix()
        candidates = set(self._candidates(name, ids.longest))

        def fits(text: str) -> bool:
            return bool(self._given_id.fullmatch(f"{text}\0{name}"))

        known = {text for text in candidates if ids.find(text) and fits(text)}
        # With the ids A-1 and 1, the file A-1.csv is A-1's.
        owners = {text for text in known if not any(_is_part(text, other, name) for other in known)}
        if any(text.isdecimal() and len(text) < 3 for text in owners):
            # It may number a session or run of somebody who has no row, so any other number is a rival.
            owners |= {text for text in candidates if text.isdecimal() and fits(text)}
        return {ids.find(text) or id_key(text) for text in owners}

    def _candidates(self, name: str, longest: int) -> Iterator[str]:
        if plain := self._any_id.fullmatch(name):
            yield plain[1]
        if not _ID_IS_FIXED.match(self.text):
            yield from (text for _, text in spans(name, longest))

    @cached_property
    def _any_id(self) -> re.Pattern[str]:
        return re.compile(self._regex("([^/]+?)"))

    @cached_property
    def _given_id(self) -> re.Pattern[str]:
        """Matches an id, a NUL and a name that has this id in the place of `{id}`."""
        return re.compile("(?P<id>[^\0]+)\0" + self._regex("(?P=id)"))

    def _regex(self, for_id: str) -> str:
        parts = _SPECIAL.split(self.text)
        pieces = []
        for i, part in enumerate(parts):
            if i % 2 == 0:
                pieces.append(re.escape(part))
            elif part == "{id}":  # next to a wildcard, 1 must not match the start or end of 10
                before, after = ("" if parts[j] else _NOT_INSIDE_A_TOKEN for j in (i - 1, i + 1))
                pieces.append(before + for_id + after)
            else:
                pieces.append(_WILD.get(part, "[^/]*"))
        return "".join(pieces)


def spans(name: str, longest: int) -> Iterator[tuple[int, str]]:
    """Every run of up to `longest` tokens within one folder's or file's name, and where it starts.

    None starts or ends with a separator.
    """
    tokens = list(TOKEN.finditer(name))
    for i, first in enumerate(tokens):
        for last in tokens[i : i + longest]:
            text = name[first.start() : last.end()]
            if "/" in text:
                break
            if text[0].isalnum() and text[-1].isalnum():
                yield first.start(), text


def _is_part(text: str, other: str, name: str) -> bool:
    """Whether `text` stands in `name` only inside the longer `other`."""
    alone = _NOT_INSIDE_A_TOKEN + re.escape(text) + _NOT_INSIDE_A_TOKEN
    return text != other and bool(re.search(alone, other)) and not re.search(alone, name.replace(other, "/"))
