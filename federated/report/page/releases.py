"""What left each site, and what it withheld."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from federated.analyses import find_operation, title_of
from federated.analyses.linear.objective.couplings import COUPLINGS
from federated.protocol.kinds import KEYS, MASKED_SUM, MEAN_SOLVER, RELEASE, UNMASKED_SUM
from federated.report.page.markup import Content, aside, bullets, table, tag
from federated.report.wording import membership_lines
from federated.results.fields import PARTS, CohortSummary, Record, Results, Scores

# A kind of request, with " withheld" or " failure" if that was the answer; and the messages and their bytes.
Sent = list[tuple[str, list[int]]]

_LINEAR = (
    " The sums of pooled and shared models, and of learnt features, give the coordinator the mean model or "
    "features, and let it test whether a given scan took part."
)


def release_section(run: Record, models: list[Results], reused: Sequence[Results] = ()) -> Content:
    """`run` says how the sites were run, and `models` are their results. Earlier runs gave the `reused`."""
    is_masked = run["privacy"].get("masked", False)
    sent: dict[str, Sent] = defaultdict(list)
    for counted in (run, *reused) if "sent" in run else ():
        for name, kinds in counted.get("sent", {}).items():
            sent[name] += kinds.items()
    if any(map(_has_plain_sums, models)):
        _name_mean_solver(sent)
    yield from (tag("p", text) for text in _setting(run, models, is_masked))
    rows, own = [], ["Its own counts", "Its own scores", "Its model's file"] * ("cohort" in models[0])
    for sites in zip(*(results["sites"] for results in models), strict=True):
        name, scores = (
            sites[0]["name"],
            [each for site in sites for part in PARTS if (each := site.get(part))],
        )
        amounts = _amounts(amount for _, amount in sent[name]) if sent else []
        rows.append([name, *([_fate([sites[0]["cohort"]]), _fate(scores), "Kept"] if own else ()), *amounts])
    headings = ["Site", *own, *["Messages", "kB sent"] * bool(sent)]
    yield from table(headings, rows, text=range(1 + len(own)))
    if sent:
        yield tag("h3", "What the messages held")
        yield from _kinds(sent, is_masked)
        but = f", but for what they sent for the models that were reused ({len(reused)})" * bool(reused)
        yield aside(f"Over all sites. Earlier runs of the command, if there were any, are not counted{but}.")
        if study_hash := run.get("study_hash"):
            yield aside(
                f"“federated site audit” lists a site's messages of all runs under study {study_hash}."
            )
    else:
        total = f"In all, they sent {run['traffic']['bytes_up'] / 1e3:,.0f} kB."
        why = "These results were stored without each site's messages."
        if any(results.get("rounded") for results in models):
            why = "Each site's messages are in the restricted report, since they show why it was withheld."
        yield aside(f"{why} {total}")


def _has_plain_sums(results: Results) -> bool:
    return "coupling" in results["model"] and COUPLINGS[results["model"]["coupling"]].plain_sums


def _name_mean_solver(sent: dict[str, Sent]) -> None:
    """Results from before 0.4.0 count the rounds of every model as "solver", which would understate these."""
    for kinds in sent.values():
        if not any(key.startswith(MEAN_SOLVER) for key, _ in kinds):
            kinds[:] = [(MEAN_SOLVER if key == "solver" else key, amount) for key, amount in kinds]


def _setting(run: Record, models: list[Results], is_masked: bool) -> Iterable[str]:
    sums = (
        "Sums were masked, so the coordinator saw only their totals over the sites."
        if is_masked
        else "Sums were not masked, so the coordinator could see each site's term."
    )
    yield f"No message held a subject's id, features, diagnosis, prediction or file name. {sums}"
    if run["seed"] is not None:
        yield "All sites ran on one machine, whose owner holds all the data."
    operations = [find_operation(kind) for kinds in run.get("sent", {}).values() for kind in kinds]
    if operations and all(operation and operation.sends.is_private for operation in operations):
        return
    is_linear = any(set(r["model"].get("features", ())) - {"rescale"} or _has_plain_sums(r) for r in models)
    yield (
        "No noise was added, so the sums and the model carry information about subjects."
        + _LINEAR * is_linear
        + " Sums without one site let it work out that site's share."
        * any(bool(r.get("leave_site_out")) for r in models)
        + " This page holds no weights, and of each site only what the table says." * ("cohort" in models[0])
    )
    yield from membership_lines(models)


def _fate(parts: Sequence[CohortSummary | Scores]) -> str:
    reasons = dict.fromkeys(part["withheld"] for part in parts if "withheld" in part)
    if not reasons:
        return "Released" if parts else "None to give"
    fate = "Withheld" if all("withheld" in part for part in parts) else "Partly withheld"
    return f"{fate}: {'; '.join(reasons)}"


def _kinds(sent: dict[str, Sent], is_masked: bool) -> Content:
    by_output = defaultdict(list)
    for kinds in sent.values():
        for key, amount in kinds:
            kind, _, refusal = key.partition(" ")
            by_output[title_of(kind), refusal or _form(kind, is_masked)].append(amount)
    rows = [[*key, *_amounts(amounts)] for key, amounts in by_output.items()]
    yield from table(["Content", "Sent as", "Messages", "kB sent"], rows, text=(0, 1))
    answered = (find_operation(key) for kinds in sent.values() for key, _ in kinds)
    outputs = dict.fromkeys(operation.sends for operation in answered if operation)
    yield from bullets(f"{output.title}. {output.holds}" for output in outputs)


def _form(kind: str, is_masked: bool) -> str:
    if kind == "masking":
        return KEYS
    if (operation := find_operation(kind)) and operation.sends.is_release:
        return RELEASE
    return MASKED_SUM if is_masked else UNMASKED_SUM


def _amounts(amounts: Iterable[list[int]]) -> list[str]:
    messages, size = map(sum, zip(*amounts, strict=True))
    return [f"{messages:,}", f"{size / 1e3:,.1f}"]
