"""What another package needs in order to add an analysis. docs/reference/extending.md describes it."""

from federated.analyses.analysis import Analysis, Run
from federated.protocol.kinds import call
from federated.report.page.markup import table, tag
from federated.site.operations import COHORT
from federated.site.privacy.operation import Operation, Output, no_choices

__all__ = ["COHORT", "Analysis", "Operation", "Output", "Run", "call", "no_choices", "table", "tag"]
