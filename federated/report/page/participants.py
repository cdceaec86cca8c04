"""Who took part: the flow of participants, Table 1, and the methods' sentences on them."""

from collections.abc import Iterator

from federated.report.page.markup import Content, aside, table, tag
from federated.report.participants import HIDDEN, flow, has_participants, site_tables, table_one
from federated.report.wording import class_headings, listed
from federated.results.fields import Results, Statement, min_count
from federated.text import first_few


def why_not_described(results: Results) -> Content:
    what = "There is no flow of participants, Table 1, calibration or score by subgroup"
    if sites := results.get("participants", {}).get("not_approved_at"):
        yield aside(
            f"{what}, since {first_few(sites, 10)} approved this study under an earlier release, which did "
            "not ask for those sums. To have them, each of these sites runs “federated site withdraw” and "
            "then “federated site approve”, and the study is fitted again."
        )
    elif "performance" not in results and "participants" not in results:
        yield aside(
            f"{what}, since an earlier release stored these results. Fit the study again to have them."
        )


def flow_section(results: Results) -> Content:
    headings, (first, *steps) = flow(results)
    yield tag("h3", "Flow of participants")
    yield from table(headings, [first, *steps], sorts=False)
    text = (
        "The first row is the sum of the others. A subject counts under the first rule that leaves them out."
    )
    if any(HIDDEN in row for row in steps):
        text += f" Diagnoses are withheld where fewer than {min_count(results)} rows would have one."
    yield aside(text)


def table_one_section(results: Results, title: str = "Table 1. The training subjects") -> Content:
    found = results["participants"]
    for name, how in (unmatched := found.get("unmatched", {})).items():
        yield aside(f"Table 1 and the subgroups leave out {name}, which {how}.")
    if not found["table"]:
        if not unmatched:
            yield aside("There is no Table 1, since the study names no covariates, such as age and sex.")
        return
    headings, rows = table_one(results)
    yield tag("h3", title)
    yield from table(headings, rows, sorts=False)
    notes = ["Shares are of the whole column."] * any(row["level"] for row in found["table"])
    if "Standardised difference" in headings:
        notes.append(
            "The standardised difference is the first column's mean less the second's, over the root of "
            "their mean variance. Beyond about 0.1 either way, the groups differ."
        )
    if any(HIDDEN in row for row in rows):
        notes.append(f"A row is withheld if it would give a count below {min_count(results)}.")
    if results.get("seed", 0) is None:  # as it is only with real sites
        notes.append(
            f"If fewer than {found['min_count']} subjects of a column lack a value, they are not shown as "
            "missing. They count as outside the category, or as having their site's median."
        )
    yield from [aside(" ".join(notes))] * bool(notes)
    if any(row["held_out"] for row in found["table"]):
        yield tag("h3", "The held-out subjects")
        yield from table(*table_one(results, held_out=True), sorts=False)
    for name, (headings, rows) in site_tables(results):
        yield tag("details", [tag("summary", f"By site: {name}"), *table(headings, rows)])
    if len(results["sites"]) > 1 and "rounded" in results:  # as only protected results say
        yield aside(
            "A site is shown if it allows that, and if no small count follows, there or by subtraction."
        )


def eligibility(results: Results) -> Iterator[str]:
    if not (has_participants(results) and results["participants"]["methods"]):
        return
    criteria = [_at_sites(each) for each in results["participants"]["criteria"]]
    yield "Every row of the subject tables with an id, an outcome and usable data was eligible."
    yield (
        f"A subject was left out if {'; if '.join(criteria)}." if criteria else "No other screening was done."
    )


def preparation(results: Results) -> Iterator[str]:
    if not has_participants(results):
        return
    found = results["participants"]
    yield from (f"{_at_sites(each | {'text': each['text'].removesuffix('.')})}." for each in found["methods"])
    for row in found["table"]:
        if row["name"] == "Volumes in the scan" and (cells := row["training"]):
            means = (
                f"{cell['mean']:,.0f} for {name.lower()}"
                for cell, name in zip(cells, class_headings(results), strict=True)
            )
            yield f"The mean number of usable volumes was {listed(list(means))} (Table 1)."


def missing_values(results: Results) -> Iterator[str]:
    yield "Subjects with no outcome or with a missing feature were left out, and neither was imputed."
    if results.get("confounds"):
        yield "A missing covariate was taken to be the mean of the site's training subjects."


def _at_sites(statement: Statement) -> str:
    return statement["text"] + (f" (at {first_few(sites, 10)})" if (sites := statement["sites"]) else "")
