"""The table as CSV and as LaTeX."""

import re
from collections.abc import Iterator
from pathlib import Path

from federated.data.tables.cells import csv_text
from federated.outcomes import Outcome
from federated.report.comparison.table import (
    KEY,
    Panel,
    ScoreColumns,
    notes,
    outcome_compared,
    rows,
    sections,
)
from federated.results.comparison import finished
from federated.results.fields import Comparison
from federated.results.folder import RESTRICTED
from federated.results.sharing import shareable
from federated.storage.files import write_file
from federated.text import csv_bytes
from federated.validation.plan import HYPERPARAMETERS

CSV_FILE, LATEX_FILE = "comparison.csv", "comparison.tex"
_LATEX = {
    **{char: f"\\{char}" for char in "#$%&_{}"},
    **{char: f"{{{char}}}" for char in "[]*"},  # which a line break before them would take as its own
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
}


def write(comparison: Comparison, out: Path) -> None:
    """Beside the shareable results, and again beside the restricted ones, with nothing rounded."""
    for content, folder in ((shareable(comparison), out), (comparison, out / RESTRICTED)):
        # Excel needs the byte-order mark to read the labels as UTF-8.
        for name, text, encoding in (
            (CSV_FILE, as_csv(content), "utf-8-sig"),
            (LATEX_FILE, as_latex(content), "utf-8"),
        ):
            write_file(
                folder / name, text.encode(encoding, errors="backslashreplace"), shareable=folder == out
            )


def as_csv(comparison: Comparison) -> str:
    ran, records, outcome = finished(comparison), [], outcome_compared(comparison)
    for row in rows(comparison):
        model = ran[row.name]["model"] if row.name in ran else dict[str, None]()
        records.append(
            {
                "model": row.name,
                "label": row.label,
                **dict(_columns(outcome, "cv", row.cross_validation)),
                "cv_stability": row.stability,
                "cv_permutation_p": row.permutation_p,
                **dict(_columns(outcome, "test", row.held_out)),
                "test_binomial_p": row.held_out and row.held_out.binomial_p,
                "sparsity": row.sparsity,
                **{name: model.get(name) for name in HYPERPARAMETERS},
                "not_run_because": row.reason and csv_text(row.reason),
            }
        )
    return csv_bytes([records[0], *(record.values() for record in records)]).decode()


def _columns(outcome: Outcome, part: str, scores: ScoreColumns | None) -> Iterator[tuple[str, object]]:
    scores = scores or ScoreColumns()
    for score, estimate in zip(outcome.scores[1::-1], (scores.second, scores.headline), strict=True):
        yield f"{part}_{score.key}", estimate["value"]
        yield f"{part}_{score.key}_low", estimate["low"]
        yield f"{part}_{score.key}_high", estimate["high"]
    yield from ((f"{part}_{column.in_csv}", scores.others.get(column.key)) for column in outcome.columns)


def as_latex(comparison: Comparison) -> str:
    """To be included with \\input. It needs no package."""
    lines = [r"\begin{table}", r"\centering\small", r"\caption{Models compared on the same folds.}\medskip"]
    for section in sections(comparison):
        lines += _tabular(section)
    beneath = [KEY, *notes(comparison, lambda row: row.label)]
    lines += [r"\footnotesize\raggedright", *(rf"{_escaped(note)}\par" for note in beneath)]
    return "\n".join([*lines, r"\end{table}", ""])


def _tabular(section: Panel) -> Iterator[str]:
    width = len(section.headings)
    yield rf"\begin{{tabular}}{{{'l' * (1 + width)}}}"
    yield rf" & \multicolumn{{{width}}}{{c}}{{{_escaped(section.title)}}} \\"
    yield rf"Model & {' & '.join(map(_escaped, section.headings))} \\ \hline"
    for row, cells in section.lines:
        figures = " & ".join(map(_figure, cells)) or rf"\multicolumn{{{width}}}{{l}}{{not run}}"
        yield rf"{_escaped(row.label)} & {figures} \\"
    yield r"\hline\end{tabular}\par\medskip"


def _figure(cell: str) -> str:
    """A hyphen is a minus before a number, and otherwise a dash."""
    return re.sub(r"^--(?=.)", "$-$", _escaped(cell).replace("-", "--"))


def _escaped(text: str) -> str:
    plain = "".join(_LATEX.get(char, char) if char.isprintable() else " " for char in text)
    return re.sub(r"ℓ([12])", r"$\\ell_\1$", plain)
