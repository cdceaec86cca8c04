"""Where the page answers each item of TRIPOD+AI, and what is left for the authors."""

from federated.report.page.markup import Content, aside, table, tag
from federated.report.page.performance import ways_of_testing
from federated.report.participants import has_participants
from federated.results.fields import Results, scored_parts

REFERENCE = (
    "Collins GS, Moons KGM, Dhiman P, et al. TRIPOD+AI statement: updated guidance for reporting clinical "
    "prediction models that use regression or machine learning methods. BMJ 385, e078378, 2024."
)


def checklist_section(results: Results) -> Content:
    found = [each for _, _, each in ways_of_testing(results).values()]
    is_described, is_scored = has_participants(results), bool(scored_parts(results))
    has_table = is_described and bool(results["participants"]["table"])
    has_rules = is_described and bool(results["participants"]["methods"])
    is_tested = bool(results["held_out"] or results.get("held_out_sites"))
    has_subgroups, has_sites = any(each.get("subgroups") for each in found), len(results["sites"]) > 1
    items = [
        ("1, 4", "Title and aim", "The title", True, "The population"),
        ("6a", "Centres", "Cohort", True, "Their places and kinds of care"),
        ("6b, 7", "Eligibility and preparation", "Methods", has_rules, "Recruitment, and earlier processing"),
        ("8a", "Outcome", "Methods", True, "How, when and by whom it was assessed"),
        ("9a, 9b, 12b", "Predictors", "Methods", True, "How and when the scans were made"),
        ("10, 21", "Numbers analysed", "Cohort, Scores", True, "Why that many are enough"),
        ("11", "Missing data", "Methods, Table 1", has_table, ""),
        ("12a, 12c, 12e", "Model, tuning and validation", "Methods, Fitting", is_scored, "Why this model"),
        ("12d, 23b", "Differences between sites", "Scores", is_scored and has_sites, ""),
        ("12f, 24", "Updating", "Methods: none was done", True, ""),
        ("12g, 13, 15", "Output, thresholds and imbalance", "Methods", True, ""),
        ("14", "Fairness", "Scores: by sex and age", has_subgroups, "Other groups that matter"),
        ("16, 20c", "Training and test subjects compared", "Cohort", is_tested and has_table, ""),
        ("18f, 22", "Code and model", "Methods", True, "Who may have the model's files"),
        ("20a", "Flow of participants", "Cohort", is_described, "Anybody who is in no subject table"),
        ("20b", "Characteristics", "Table 1", has_table, "Dates and treatments"),
        ("23a", "Performance", "Verdict, Scores", is_scored, ""),
        ("27a", "Poor input in use", "Methods", has_rules, ""),
    ]
    rows = [
        [topic, numbers, where if has else "Not in this study", more]
        for numbers, topic, where, has, more in items
    ]
    yield from table(["Topic", "Items", "Here", "For you to add"], rows, text=range(4), sorts=False)
    yield tag(
        "p",
        "Only you can write the abstract (2), the background (3), the sources and dates of the data (5), "
        "treatments (6c), assessors and blinding (8b, 8c, 9c), ethics (17), funding, protocol, registration "
        "and access to data (18a to 18e), patients' involvement (19) and the discussion (25, 26, 27b, 27c).",
    )
    yield tag(
        "p",
        "COBIDAS also asks for each site's scanner, sequence and instructions to the subjects, and for the "
        "pipeline that made the input files. These are not known here.",
    )
    yield aside(f"The items are those of {REFERENCE}")
