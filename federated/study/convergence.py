"""Telling the user which of a study's fits stopped short of their tolerance."""

import warnings
from typing import Any


def convergence_problems(results: dict[str, Any]) -> list[str]:
    if "analysis" in results:
        return []
    if results["model"].get("classifier") == "gp":
        count = (results["search"] or {}).get("unconverged", 0) + (not results["model"]["converged"])
        return [f"{count} of the fits did not converge. Try other starting values under [gp]."] * bool(count)
    model, search, found = results["model"], results["search"], []
    if not model["converged"]:
        found.append(
            f"The final model did not converge in {model['rounds']:,} rounds: its duality gap is "
            f"{_gap(model['gap'])}, not {model['tol']:g}. Raise max_iter or tol."
        )
    if search and search["unconverged"]:
        found.append(
            f"{search['unconverged']:,} of {search['fits']:,} cross-validation fits did not converge: "
            f"the worst duality gap is {_gap(search['worst_gap'])}, not {search['tol']:g}. Raise max_iter."
        )
    for part, fits in (
        ("leave_site_out", "fits without a site"),
        ("selection_frequency", "refits to halves"),
    ):
        if count := (results.get(part) or {}).get("unconverged"):
            found.append(f"{count:,} of the {fits} did not converge. Raise max_iter.")
    return found


def warn_if_unconverged(results: dict[str, Any]) -> None:
    for problem in convergence_problems(results):
        from sklearn.exceptions import ConvergenceWarning  # a second to import, so only when needed

        warnings.warn(problem, ConvergenceWarning, stacklevel=3)


def _gap(gap: float | None) -> str:
    return "unknown" if gap is None else f"{gap:.2g}"
