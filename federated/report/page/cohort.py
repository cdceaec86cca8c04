"""Who was in the study, and who was left out."""

from federated.report import notes
from federated.report.page.markup import Content, aside, bullets, table, tag
from federated.report.wording import Results, counted


def cohort_section(results: Results) -> Content:
    cohort, sites = results["cohort"], results["sites"]
    extra = {key: name for key, name in (("held_out", "Held out"), ("excluded", "Excluded")) if cohort[key]}

    def cells(counts: Results) -> list[str]:
        subjects, cases = counts["subjects"], counts["cases"]
        return [
            f"{count:,}" for count in (subjects, cases, subjects - cases, *(counts[key] for key in extra))
        ]

    rows = [[site["name"], *cells(site["cohort"])] for site in sites if "withheld" not in site["cohort"]]
    headings = ["Site", "Training subjects", "Cases", "Controls", *extra.values()]
    yield from table(headings, rows, total=["All sites", *cells(cohort)])
    if kept := len(sites) - len(rows):
        yield aside(f"The totals include {counted(kept, 'site')} whose own counts were withheld.")
    if rows and results["seed"] is None:
        yield aside(
            "Each site rounds its counts down, but for those of training subjects. The totals are exact."
        )
    if cohort["excluded"]:
        reasons = notes.exclusions(results)
        if unexplained := cohort["excluded"] - sum(count for _, count in reasons):
            reasons.append(("reason not released", unexplained))
        yield tag("h3", "Exclusions")
        yield from table(["Reason", "Rows of the subject table"], [[why, f"{n:,}"] for why, n in reasons])
    else:
        yield tag("p", "Nobody was excluded at these sites.")
    yield from bullets(notes.cohort_notes(results))
