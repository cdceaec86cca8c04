"""`federated cluster`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from federated.cli.groups import run_action, run_until_stopped, subcommands
from federated.errors import InputError

HELP = "Run this machine as a node of a Ray cluster, inside one institution."
run = run_action


def add_arguments(parser: ArgumentParser) -> None:
    start = subcommands(parser)(_start)
    start.add_argument("--name", required=True, help="by which study files know this node")
    start.add_argument("--ip", required=True, help="this machine's IPv4 address in the cluster")
    role = start.add_mutually_exclusive_group()
    role.add_argument("--join", metavar="HOST:PORT", help="the head's address")
    role.add_argument("--port", type=int, default=6379, help="the head's own port (default: 6379)")
    start.add_argument(
        "--token",
        type=Path,
        default=Path("~/.ray/auth_token"),
        metavar="FILE",
        help="the cluster's secret, which the head makes if it is missing (default: ~/.ray/auth_token)",
    )


def _start(args: Namespace) -> None:
    """Run the cluster's head, or with --join a node that has a site's files, until Ctrl-C or SIGTERM."""
    from federated.engines.ray.node import run_head, run_worker
    from federated.settings.cluster import checked_address

    try:
        head = None if args.join is None else checked_address(args.join)
    except ValueError as error:
        raise InputError(f"--join: {error}") from None
    run_until_stopped()
    if head:
        run_worker(args.ip, head, args.name, args.token.expanduser())
    else:
        run_head(args.ip, args.port, args.name, args.token.expanduser())
