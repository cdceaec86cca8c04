"""One folder for each analysis. Other packages add theirs through the entry points of GROUP."""

from collections.abc import Mapping
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from federated.errors import InputError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from federated.analyses.analysis import Analysis
    from federated.site.privacy.operation import Operation

GROUP = "federated.analyses"
BUILT_IN = {
    "linear": "federated.analyses.linear.analysis:Linear",
    "gp": "federated.analyses.gp.analysis:GaussianProcess",
    "blocks": "federated.analyses.blocks.analysis:LinearBlocks",
    "private": "federated.analyses.private.analysis:Private",
    "statistics": "federated.analyses.statistics.analysis:Statistics",
}


def _installed(name: str) -> "EntryPoint":
    from importlib.metadata import entry_points  # which a study of a built-in analysis need not wait for

    found = entry_points(group=GROUP)
    if len(matching := list(found.select(name=name))) > 1:
        raise InputError(f"Several installed packages have an analysis {name!r}. Uninstall all but one.")
    if not matching:
        raise InputError(
            f"No analysis {name[:70]!r} is installed, only {', '.join([*BUILT_IN, *sorted(found.names)])}. "
            "Install the package that has it, at the coordinator and at every site."
        )
    return matching[0]


def find_analysis(name: str) -> "type[Analysis]":
    return resolve_name(BUILT_IN[name]) if name in BUILT_IN else _installed(name).load()


def package_of(name: str) -> str | None:
    """The name and version of the outside package that an analysis is from."""
    package = None if name in BUILT_IN else _installed(name).dist
    return f"{package.name} {package.version}" if package else None


def analysis_of(results: Mapping[str, Any]) -> "type[Analysis]":
    """The analysis that wrote these results."""
    return find_analysis(results.get("analysis") or results["model"].get("classifier", "linear"))


@cache
def _operation(name: str) -> "Operation":
    """Analyses are imported in turn, so that a site loads few that it does not run."""
    owner, is_called, _ = name.partition(".")
    for each in [owner] if is_called else BUILT_IN:
        if operation := find_analysis(each).operation(name):
            return operation
    raise InputError(name)


def find_operation(name: str) -> "Operation | None":
    try:
        return _operation(name)
    except InputError:
        return None


def title_of(operation: str) -> str:
    """What the report and the audit call the answer to a request."""
    return found.sends.title if (found := find_operation(operation)) else operation
