"""Who was in the study, and who was left out."""

from federated.report import notes
from federated.report.page.markup import Content, aside, bullets, table, tag
from federated.report.wording import Results, counted, min_count, total


def cohort_section(results: Results) -> Content:
    cohort, sites = results["cohort"], results["sites"]
    extra = {key: name for key, name in (("held_out", "Held out"), ("excluded", "Excluded")) if cohort[key]}

    def counts(of: Results) -> list[int]:
        return [of["subjects"], of["cases"], of["subjects"] - of["cases"], *(of[key] for key in extra)]

    rows = [
        [site["name"], *(f"{count:,}" for count in counts(site["cohort"]))]
        for site in sites
        if "withheld" not in site["cohort"]
    ]
    headings = ["Site", "Training subjects", "Cases", "Controls", *extra.values()]
    totals = [total(results, count, about="~") for count in counts(cohort)]
    yield from table(headings, rows, total=["All sites", *totals])
    is_rounded = "cohort" in results.get("rounded", ())
    if kept := len(sites) - len(rows):
        yield aside(
            f"The totals include {counted(kept, 'site')} whose own counts are withheld"
            + f", and so are rounded to the nearest {2 * min_count(results)}" * is_rounded
            + "."
        )
    if rows and results["seed"] is None:
        yield aside("Each site rounds its counts down, but for those of training subjects.")
    reasons = [[why, f"{count:,}"] for why, count in notes.exclusions(results)]
    unexplained = cohort["excluded"] - sum(count for _, count in notes.exclusions(results))
    if unexplained > 0:
        reasons.append(["reason not released", total(results, unexplained, about="~")])
    if reasons:
        yield tag("h3", "Exclusions")
        yield from table(["Reason", "Rows of the subject table"], reasons)
    elif not is_rounded:
        yield tag("p", "Nobody was excluded at these sites.")
    yield from bullets(notes.cohort_notes(results))
