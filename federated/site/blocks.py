"""A site's blocks of features. Each is served by a site of its own, which has the same subjects and folds.

It checks each request against its block's part of the approved study. All that it answers leaves through
the masks and the audit log of the whole site.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

from federated.errors import InputError
from federated.site.privacy.operation import Operation

if TYPE_CHECKING:
    from federated.site.site import Site


def block_sites(site: "Site") -> dict[str, "Site"]:
    """By name. They are a `part` of the site."""
    approved, files, found = site.policy.approved, site.setup.files, {}
    if not site.enrolment.is_open or (approved and list(approved.blocks) != list(site.cohort.blocks)):
        raise InputError("It refuses blocks that are not those of the study that it approved.")
    for name, cohort in site.cohort.blocks.items():
        policy = replace(site.policy, approved=approved and approved.blocks[name])
        setup = replace(site.setup, source=files.blocks[name] if files else cohort, policy=policy, audit=None)
        found[name] = block = type(site)(setup, site.threads, site.sharing)
        own = block.enrolment
        own.is_open, own.cohort, own.basis = True, cohort, site.enrolment.basis
        own.evaluation = type(site.evaluation)(
            cohort, policy.min_count, setup.secret, site.evaluation.grouping
        )
        block.preparer.columns.code_as(site.preparer.columns)
    return found


def block_site(site: "Site", number: int, operation: Operation) -> "Site":
    """The one that a request for this operation is about. Blocks count from 1."""
    blocks = list(site.part(block_sites).values())
    if number > len(blocks) or not operation.per_block:
        raise InputError("It refuses this request for one block of features.")
    return blocks[number - 1]
