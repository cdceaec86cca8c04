"""What is said of a study's results. Each classifier fills in `ModelReport`, in its folder's report.py."""

import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, ClassVar, cast

from federated.analyses import analysis_of
from federated.data.tables.cells import csv_text
from federated.report.page.markup import Content, aside, table, tag
from federated.report.participants import flow, has_participants, table_one
from federated.report.wording import cohort_line, counted, outcome_name, predictors_name
from federated.results.fields import Results, SearchSummary, Stored, scored_parts
from federated.text import csv_bytes

if TYPE_CHECKING:
    from federated.report.page.gallery import Gallery

Cite = Callable[[str], str]  # from a reference to its number in brackets


class Report:
    """Of any analysis, from its `report`, `summary` and `exports`."""

    has_restricted_page: ClassVar = True  # false if the shareable page leaves nothing out

    def __init__(self, results: Stored) -> None:
        self.results, self._analysis = results, analysis_of(results)
        self._result = self._analysis.result_in(results)

    @property
    def name(self) -> str:
        return self._analysis.title

    @property
    def title(self) -> str:
        return self.name

    @property
    def subtitle(self) -> str:
        source = f", from {self.results['package']}" if self.results["package"] else ""
        return f"{counted(len(self.results['sites']), 'site')}. Analysis {self.results['analysis']}{source}."

    def sections(self, gallery: "Gallery") -> Mapping[str, Content]:
        if self._result is None:
            return {
                "Results": iter([aside("The results are restricted. They are in restricted/report.html.")])
            }
        return self._analysis.report(self._result, gallery)

    def summary(self) -> Iterable[str]:
        """Lines for the terminal."""
        return [self.name, *(() if self._result is None else self._analysis.summary(self._result))]

    def problems(self) -> Iterable[str]:
        """Which of the fits stopped short, and what to do about it."""
        return ()

    def exports(self) -> Iterable[tuple[str, bytes]]:
        """Files for other programs, by name."""
        return () if self._result is None else self._analysis.exports(self._result)


class ModelReport(Report, ABC):
    """Of a classifier. Its scores and verdict are told alike for all, and so are not here."""

    results: Results
    family: str  # as a comparison's methods list it
    reference: ClassVar[str]
    baseline: str  # what is fitted to the covariates alone, at the start of a sentence

    def __init__(self, results: Results) -> None:
        super().__init__(results)
        self.model, self.search = results["model"], results["search"] or SearchSummary()

    @property
    @abstractmethod
    def kind(self) -> str:
        """One word for the models that have the same baseline on the covariates."""

    @abstractmethod
    def methods(self, cite: Cite) -> Iterator[str]: ...

    @abstractmethod
    def fitting(self, gallery: "Gallery") -> Content:
        """How the model was chosen, and whether its fits converged."""

    @abstractmethod
    def features(self, gallery: "Gallery") -> Content:
        """What it selects."""

    @property
    def title(self) -> str:
        results = self.results
        validation = " and internal validation" * bool(scored_parts(results))
        if results.get("held_out_sites"):
            validation = " and external validation"
        elif results.get("leave_site_out"):
            validation = " and internal–external validation"
        return results.get("names", {}).get("title") or (
            f"Predicting {outcome_name(results)} from {predictors_name(results)} at "
            f"{counted(len(results['sites']), 'site')}: development{validation} of a model"
        )

    @property
    def subtitle(self) -> str:
        return f"{self.name}. {cohort_line(self.results)}"

    def sections(self, gallery: "Gallery") -> Mapping[str, Content]:
        from federated.report.page import checklist, methods, sections  # which bring matplotlib

        return {
            "Verdict": sections.verdict_section(self.results, gallery),
            **self.own_sections(),
            "Cohort": sections.cohort_section(self.results),
            "Scores": sections.score_section(self.results, gallery),
            "Fitting": self.fitting(gallery),
            "Selected features": self.features(gallery),
            "Methods": methods.methods_section(self.results, [self.results], self.results, gallery),
            "Checklist": checklist.checklist_section(self.results),
        }

    def own_sections(self) -> Mapping[str, Content]:
        """Any that only this kind of model has."""
        return {}

    def exports(self) -> Iterator[tuple[str, bytes]]:
        if has_participants(self.results):
            for name, (headings, rows) in (("flow", flow(self.results)), ("table1", table_one(self.results))):
                yield f"{name}.csv", csv_bytes(map(_cell, row) for row in (headings, *rows))

    def notes(self) -> Iterator[str]:
        """What a reader must know of the fit, and what to try next."""
        if (resumed := self.results.get("resumed")) and resumed["attempts"] > 1 and resumed["fits_reused"]:
            yield f"Resumed after an interruption, with {resumed['fits_reused']:,} finished fits."

    def legend(self, label: str) -> Iterable[str]:
        """What must be said under a comparison's table, which calls it `label`."""
        return ()

    def convergence(self, remark: str = "") -> Content:
        model, search = self.model, self.search
        fits = [("Final model", 1, int(not model["converged"]), model.get("gap"), model.get("tol"))]
        if search:
            gaps = search.get("worst_gap"), search.get("tol")
            fits.append(("Cross-validation", search["fits"], search["unconverged"], *gaps))
        if left_out := self.results.get("leave_site_out"):
            fits.append(("Without a site", len(self.results["sites"]), left_out["unconverged"], None, None))
        if refitted := self.results.get("selection_frequency"):
            fits.append(("Refits to halves", refitted["refits"], refitted["unconverged"], None, None))
        headings = ["Fits", "Number", "Not converged", *["Worst duality gap", "Tolerance"] * ("gap" in model)]
        rows = [
            [
                name,
                f"{count:,}",
                f"{failed:,}",
                *("-" if each is None else f"{each:.2g}" for each in (gap, tol)),
            ]
            for name, count, failed, gap, tol in fits
        ]
        yield tag("h3", "Convergence")
        yield from table(headings, [row[: len(headings)] for row in rows])
        yield aside(f"The final model took {counted(model['rounds'], 'round')}.{remark}")


def _cell(text: str) -> str:
    """A negative number is no formula."""
    return text if re.fullmatch(r"-[\d.,]*( \([\d.,]+\))?", text) else csv_text(text)


def report_of(results: Stored) -> Report:
    return analysis_of(results).report_of(results)


def model_report(results: Results) -> ModelReport:
    return cast(ModelReport, report_of(results))


def warn_if_unconverged(results: Stored) -> None:
    for problem in report_of(results).problems():
        from sklearn.exceptions import ConvergenceWarning  # a second to import, so only when needed

        warnings.warn(problem, ConvergenceWarning, stacklevel=3)
