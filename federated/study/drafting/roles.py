"""Which column of a subject table is the id, the site, the diagnosis and the group."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from federated.data.subjects.groups import names_people
from federated.data.subjects.table import PERSON, VISIT, id_key, no_stored_value
from federated.data.tables.cells import UNCOMPUTED, code, is_missing, number
from federated.data.tables.table import no_such_column, open_table
from federated.errors import InputError
from federated.text import column_key

_ID = re.compile(rf"{PERSON.pattern}|patient|(scan|scandir|file)?id")
_SITE = re.compile(r"(site|cent(re|er)|hospital|institution)(id|name)?")
# The first is named for the diagnosis, and the second may well be.
_LABELS = [
    re.compile(r"dx(group)?|diagnosis|diag"),
    re.compile(r"class|label|(research)?group|status|condition"),
]
_COVARIATES = [re.compile(p) for p in ("age(atscan|years)?", "sex|gender", "(func)?(meanfd|fdmean|motion)")]
_NO_LABEL = re.compile(
    rf"{_SITE.pattern}|{VISIT.pattern}|age|sex|gender|(is)?(fe)?male|hand(edness)?|run|scanner"
)
_FAMILY = re.compile(
    r"(rel)?(fam(ily)?|pedigree|household|sibship|kinship|twinpair|pair)(id|no|number|code)?|fid|motherid"
)
_OTHER_ID = re.compile(r"(?!.*(site|scanner|cent(re|er)|study|protocol|rater|batch)).+id")
_YES_OR_NO = {"0", "1", "y", "n", "yes", "no", "true", "false"}
_MOST_CLASSES = 12
_MOST_ID_COLUMNS = 8
_MOST_SCANS = 4  # on average, for a column of an unknown name to be taken for people's ids


def names_the_diagnosis(column: str) -> bool:
    return bool(_LABELS[0].fullmatch(column_key(column)))


class SubjectTable:
    """A subject table, whole."""

    def __init__(self, table: Path) -> None:
        opened = open_table(table)
        rows = [row.cells for row in opened.rows]
        self.table = table
        self.cells = {name: [row[i].strip() for row in rows] for i, name in enumerate(opened.columns) if name}
        self.values = {name: [c for c in cells if not is_missing(c)] for name, cells in self.cells.items()}
        self._check_are_stored(
            name for usual in (_ID, _SITE, _FAMILY, *_LABELS) for name in self._like(usual)
        )

    def _check_are_stored(self, names: Iterable[str]) -> None:
        for name in names:
            if UNCOMPUTED in self.cells[name]:
                raise no_stored_value(self.table, name)

    def named(self, stated: str) -> str:
        for name in self.cells:
            if column_key(name) == column_key(stated):
                return name
        raise no_such_column(stated, [self.table], list(self.cells))

    def _like(self, usual: re.Pattern[str]) -> list[str]:
        return [name for name in self.cells if usual.fullmatch(column_key(name))]

    def counts(self, name: str | None) -> str:
        counts = sorted(Counter(self.values[name] if name else ()).items())
        if len(counts) > _MOST_CLASSES:
            return f"{len(counts)} values"
        return ", ".join(f"{value} ({count} rows)" for value, count in counts)

    def site(self, stated: str | None) -> str | None:
        return self.named(stated) if stated else next(iter(self._like(_SITE)), None)

    def covariates(self) -> list[str]:
        return [name for usual in _COVARIATES for name in self._like(usual)[:1]]

    def ids(self, stated: str | None) -> list[str]:
        """The columns that may be the id, those named like one first."""
        if stated:
            if not self.values[name := self.named(stated)]:
                raise InputError(
                    f"{self.table} has no value under '{name}'. Give every subject a row and an id."
                )
            return [name]
        rows = max(map(len, self.values.values()), default=0)
        named = [name for name in self._like(_ID) if len(set(self.values[name])) > min(2, rows // 2)]
        distinct = [name for name, values in self.values.items() if 2 * len(set(values)) > rows]
        whole = [
            name
            for name in dict.fromkeys([*named, *distinct])
            if not any(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", value) for value in self.values[name])
        ]
        if not whole:
            raise InputError(f"No column of {self.table} looks like an id. Name it with --id.")
        return whole[:_MOST_ID_COLUMNS]

    def best_id(self, fits: dict[str, tuple[int, int]]) -> str:
        """Two columns of 1 to n, in different orders, fit the same files and give them to different rows."""
        best = [name for name, fit in fits.items() if fit == max(fits.values())]
        first, *others = [name for name in best if _ID.fullmatch(column_key(name))] or best
        keys = [*map(id_key, self.cells[first])]
        for other in others:
            theirs = [*map(id_key, self.cells[other])]
            if theirs != keys and set(theirs) & set(keys) - {""}:
                raise InputError(
                    f"The files fit both '{first}' and '{other}' of {self.table}. Choose with --id."
                )
        return first

    def label(self, stated: str | None, case: Sequence[str], control: Sequence[str]) -> str | None:
        """The column that holds the given values. Where several do, its name must show which."""
        given = {code(value) for value in (*case, *control)}
        held = {name: given & set(map(code, cells)) for name, cells in self.cells.items()}
        named = [self._like(usual) for usual in _LABELS]
        holders = [
            name
            for name in self.cells
            if all(held[name] & set(map(code, values)) for values in (case, control) if values)
            and len(set(map(code, self.values[name]))) <= max(_MOST_CLASSES, len(given))
            and not _NO_LABEL.fullmatch(column_key(name))
        ]
        partly = [[name for name in names if held[name]] for names in named]
        # Many columns hold 0 and 1, so a diagnosis that has only one of them points to a slip.
        slip = partly[0] if all(value.isdecimal() for value in given) else []
        by_name = [[name for name in names if name in holders] for names in named]
        choices = [*by_name, slip, holders, *partly] if given else []
        found = [self.named(stated)] if stated else next(filter(None, choices), [*named[0], *named[1]][:1])
        if len({tuple(map(code, self.cells[name])) for name in found}) > 1:
            listing = "".join(f"\n  '{name}' has {self.counts(name)}" for name in found[:_MOST_CLASSES])
            raise InputError(
                f"Several columns of {self.table} hold --case and --control. Choose with --label.{listing}"
            )
        self._check_are_stored(found or self.cells if given else ())
        if given and not found:
            raise InputError(
                f"No column of {self.table} holds the values of both --case and --control. Correct them, or "
                "name the column with --label."
            )
        if found:
            self._check_classes(found[0], [*case, *control])
        return next(iter(found), None)

    def target(self, stated: str | None) -> str | None:
        if not stated:
            return None
        self._check_are_stored([name := self.named(stated)])
        if len(set(map(number, self.values[name])) - {None}) < 2:
            raise InputError(
                f"'{name}' of {self.table} does not hold numbers that differ. Give --target a column "
                "of numbers, or give --case and --control for a diagnosis."
            )
        return name

    def _check_classes(self, label: str, values: list[str]) -> None:
        """A site may lack a diagnosis that others have, so a value is a slip only if rows are left over."""
        found = set(map(code, self.values[label]))
        absent = [value for value in values if code(value) not in found and not is_missing(value)]
        if absent and found - set(map(code, values)):
            raise InputError(
                f"No row of {self.table} has {' or '.join(map(repr, absent))} under '{label}', which has "
                f"{self.counts(label)}. Correct --case and --control, or name another column with --label."
            )

    def group(self, id_column: str, taken: Sequence[str | None]) -> str | None:
        """Families if there are any, since a column of people is honoured whether or not it is `group`."""
        for usual in (_FAMILY, PERSON, _OTHER_ID):
            for name in self._like(usual):
                cells = zip(self.cells[name], self.cells[id_column], strict=True)
                pairs = {(code(cell), id_key(own)) for cell, own in cells if not is_missing(cell)}
                groups = {group for group, _ in pairs}
                if usual is _FAMILY:
                    fits = not groups <= _YES_OR_NO  # as a family history is
                elif usual is PERSON:
                    fits = names_people(column_key(name), groups)
                else:
                    is_visit = VISIT.fullmatch(column_key(name))
                    fits = not is_visit and len(groups) > 3 and len(pairs) <= _MOST_SCANS * len(groups)
                if fits and len(groups) < len(pairs) and name not in (id_column, *taken):
                    return name
        return None
