"""Print tables of speed and accuracy as Markdown. Leave the machine otherwise idle."""

import argparse

from benchmarks import (
    accuracy,
    baseline,
    blocks,
    channel,
    checking,
    connectomes,
    deployment,
    drafted,
    features,
    flower,
    gp,
    group_statistics,
    membership,
    network,
    outcomes,
    overlap,
    peers,
    private,
    private_audit,
    pull,
    repeats,
    report,
    scaling,
    validity,
    workflows,
)
from benchmarks.setting import Setting, warm_up
from federated.analyses.linear.objective.penalties import PENALTIES
from federated.hardware import available_cores

PARTS = {
    part.__name__: part
    for part in (
        drafted.drafted_study,
        drafted.abcd_size,
        drafted.pooled_logistic,
        workflows.workflows,
        baseline.plot,
        baseline.searches,
        baseline.single_fits,
        deployment.couplings,
        deployment.engines,
        channel.channel,
        deployment.starting,
        peers.convex_solvers,
        peers.pooled_svm,
        flower.flower,
        scaling.sizes,
        scaling.subjects,
        scaling.limits,
        connectomes.reading,
        checking.checking,
        features.tangent,
        network.network,
        gp.gaussian_process,
        pull.shared_fits,
        deployment.permutations,
        accuracy.abide,
        accuracy.left_out_sites,
        blocks.abide_blocks,
        blocks.blocks_time,
        blocks.blocks_on_noise,
        accuracy.shuffled_labels,
        repeats.repeat_scans,
        overlap.overlap,
        accuracy.planted_edges,
        validity.intervals,
        report.report_intervals,
        validity.thresholds,
        validity.abide_calibration,
        outcomes.abide_age,
        outcomes.numbers,
        outcomes.shuffled_classes,
        outcomes.outcome_searches,
        features.adaptation,
        membership.membership,
        group_statistics.statistics_speed,
        group_statistics.statistics_levels,
        group_statistics.statistics_leak,
        private.private_abide,
        private.private_sizes,
        private.private_scores,
        private.private_cost,
        private_audit.private_audit,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="parts:\n" + "\n".join(f"  {name:<16}{part.__doc__}" for name, part in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", help="left out, all of them")
    parser.add_argument("--full", action="store_true", help="at the paper's size: hours, not minutes")
    parser.add_argument("--penalty", action="append", choices=PENALTIES, help="of `searches`, only these")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"No part is called {unknown.pop()!r}. Use any of: {', '.join(PARTS)}.")
    print(f"{'Full' if arguments.full else 'Quick'} run on {available_cores()} cores.")
    setting = Setting(arguments.full, tuple(arguments.penalty or PENALTIES))
    warm_up(setting.penalties)
    for name in arguments.parts or PARTS:
        PARTS[name](setting)


if __name__ == "__main__":
    main()
