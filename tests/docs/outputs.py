"""The privacy pages' table of outputs. `python -m tests.docs.outputs` writes it anew from the code."""

import re

from federated.analyses import BUILT_IN, find_analysis
from federated.site.operations import CORE
from federated.site.privacy.policy import WITHOUT_A_SITE
from tests.docs.pages import ROOT

PAGE = ROOT / "docs/privacy/what-leaves.md"
TABLE = re.compile(r"^\| Output \|.*?\n\n", re.MULTILINE | re.DOTALL)
IN_WORDS = {
    "linear": "linear models",
    "gp": "Gaussian process",
    "blocks": "several kinds of data",
    "private": "private model",
    "statistics": "group statistics",
}


def generated():
    users = {}
    for name in BUILT_IN:
        for operation in (*find_analysis(name).core, *find_analysis(name).operations):
            users.setdefault(operation.sends, {})[name] = None
    users[WITHOUT_A_SITE] = ["linear", "blocks"]
    rows = ["| Output | What it holds | Sent as | Needs | Analyses |", "|---|---|---|---|---|"]
    for output, names in sorted(users.items(), key=lambda item: (item[0].is_release, item[0].consent)):
        form = "The site's own" if output.is_release or output == CORE[0].sends else "A sum"
        need = "Approval" if output.consent == "always" else f"`{output.consent}`"
        used_by = "All" if len(names) == len(BUILT_IN) else ", ".join(IN_WORDS[name] for name in names)
        used_by = used_by[0].upper() + used_by[1:]
        rows.append(f"| {output.title} | {output.holds} | {form} | {need} | {used_by} |")
    return "\n".join(rows) + "\n\n"


if __name__ == "__main__":
    PAGE.write_text(TABLE.sub(lambda _: generated(), PAGE.read_text("utf-8")), "utf-8")
