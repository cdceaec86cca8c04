"""How a site's subjects were chosen and prepared, in the words of a paper's methods."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from federated.data.tables.cells import category, code
from federated.features.covariates import digest
from federated.text import column_key

if TYPE_CHECKING:
    from federated.data.inspection import Inspection
    from federated.data.subjects.listing import Listing
    from federated.data.subjects.table import Subject
    from federated.settings.data import Condition, DataSettings

_FEW_VALUES, _SHORT = 10, 20  # a column with more values, or a longer value, may tell who somebody is
_SOURCES = {
    "timeseries": "regions' time series",
    "nifti": "images",
    "correlation": "correlation matrices",
    "fisher_z": "matrices of Fisher's z",
    "matrix": "matrices of connection weights",
    "features": "ready-made features",
}


class Rule(NamedTuple):
    reason: str  # as cohort.csv gives it
    rule: str  # in full
    is_chosen: bool = False  # and not one that every study has


TRAINED = Rule("trained", "the person has a scan that trained the model")


@dataclass(frozen=True)
class Provenance:
    """Empty for rows that were handed over."""

    rules: tuple[Rule, ...] = ()
    methods: tuple[str, ...] = ()
    excluded: tuple[tuple[str, float | None], ...] = ()  # each row's reason, and its target if that is known
    volumes: tuple[int, ...] = ()  # of each subject, after censoring; 0 if unknown
    categories: Mapping[int, str] = field(default_factory=dict)  # the covariates', by digest


def provenance_of(inspection: "Inspection") -> Provenance:
    listing, subjects = inspection.listing, inspection.included
    data, named = listing.data, [name for name in listing.data.covariates if not _identifies(listing, name)]
    found = {category(cell) for column in named for cell in {subject.cells[column] for subject in subjects}}
    return Provenance(
        rules=tuple(dict.fromkeys(rules(listing))),
        methods=tuple(methods(data)),
        excluded=tuple((each.reason, target_of(each, data)) for each in inspection.subjects if each.reason),
        volumes=tuple(inspection.facts[subject].volumes for subject in subjects),
        categories={digest(each): each if isinstance(each, str) else f"{each:g}" for each in found},
    )


def target_of(subject: "Subject", data: "DataSettings") -> float | None:
    """Also of a row that was left out before its diagnosis was read."""
    target = data.outcome.parse(subject.cells[data.label]) if data.label else None
    return target if target == target else None  # NaN is in no class


def rules(listing: "Listing") -> Iterator[Rule]:
    """In the order in which they are applied."""
    data = listing.data
    yield Rule("repeats another row", "the row repeats another")
    yield Rule("no id", "the id is missing")
    if data.blocks:
        yield Rule("lacks every block", "there are no data")
    else:
        yield Rule("no file", "there is no scan")
        yield Rule("no features", "there are no features")
    for column, rule in data.keep.items():
        yield Rule(f"not kept by {column}", f"{column} is {_condition(listing, column, rule, False)}", True)
    for column, rule in data.drop.items():
        yield Rule(f"dropped by {column}", f"{column} is {_condition(listing, column, rule, True)}", True)
    yield Rule(f"{data.label} in no class", f"{data.label} is in no class")
    for name in (data.label, *data.require, *data.within_sd):
        yield Rule(f"no {name}", f"{name} is missing", name != data.label)
    for name in data.blocks:
        yield Rule(f"lacks block {name}", f"block {name} is missing", True)
    for column, width in sorted(data.within_sd.items()):
        yield Rule(
            f"{column} beyond {width:g} SD", f"{column} is over {width:g} SD from the study's mean", True
        )
    for name, part in data.blocks.items():
        for own in _of_files(part):
            yield Rule(f"{own.reason} in block {name}", f"in block {name}, {own.rule}")
    yield from () if data.blocks else _of_files(data)


def _of_files(data: "DataSettings") -> Iterator[Rule]:
    yield Rule("scan too short", f"no run has {data.min_volumes} usable volumes")
    yield Rule("too many flat regions", f"over {data.max_flat:.0%} of the regions have no signal")
    yield Rule("missing features", "a feature is missing")
    yield Rule("same scan as another id", "the scan is a copy of another")


def methods(data: "DataSettings") -> Iterator[str]:
    for name, part in data.blocks.items():
        yield f"Block {name} was made as follows. {' '.join(_made(part))}"
    yield from () if data.blocks else _made(data)
    yield from [f"Subjects with the same {data.group} were kept in one fold."] if data.group else ()


def _made(data: "DataSettings") -> Iterator[str]:
    yield f"The input was {_SOURCES.get(data.kind, data.kind)}."
    if data.kind in ("timeseries", "nifti"):
        steps = [f"censored above a framewise displacement of {data.max_fd:g} mm"] if data.max_fd else []
        steps += ["detrended"] * data.detrend
        steps += [f"high-pass filtered at {data.high_pass:g} Hz"] if data.high_pass else []
        steps += [f"low-pass filtered at {data.low_pass:g} Hz"] if data.low_pass else []
        steps += [f"freed of the confounds {', '.join(data.confounds)}"] if data.confounds else []
        yield f"Time series were {'; '.join(steps) or 'not cleaned further'}."
        yield "Several runs of one subject were standardised and joined."
        yield f"A subject was left out if no run had {data.min_volumes} usable volumes."
        yield from [f"The repetition time was {data.t_r:g} s."] if data.t_r else ()
    if data.kind != "features":
        yield (
            "The edges of a region with no signal counted as 0, and a subject with over "
            f"{data.max_flat:.0%} of such regions was left out."
        )


def _condition(listing: "Listing", column: str, rule: "Condition", is_met: bool) -> str:
    """A list of ids is a common rule, and must stay at the site."""
    text = "among those listed"
    if isinstance(rule, tuple | list):
        values = {code(cell) for cell in {subject.cells[column] for subject in listing.subjects}}
        is_plain = len(values) <= _FEW_VALUES and all(len(value) <= _SHORT for value in rule)
        text = " or ".join(rule) if is_plain and not _identifies(listing, column) else text
    elif not _identifies(listing, column):
        words = ("at least", "at most") if is_met else ("below", "above")
        ends = [
            f"{word} {end:g}"
            for word, end in zip(words, (rule.min, rule.max), strict=True)
            if end is not None
        ]
        return " and ".join(ends) if is_met else f"{', '.join(ends)} or missing"
    return text if is_met else f"not {text}"


def _identifies(listing: "Listing", column: str) -> bool:
    from federated.data.subjects.table import PERSON  # whose readers a site with ready rows never needs

    key, data = column_key(column), listing.data
    is_id = column.casefold().endswith(("_id", " id")) and key != column_key(data.site or "")
    return is_id or bool(PERSON.fullmatch(key)) or key in (column_key(data.id), column_key(data.group or ""))
