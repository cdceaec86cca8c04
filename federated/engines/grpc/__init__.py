"""Sites at other institutions, which dial the coordinator over mutual TLS and keep one stream open."""

import os

# gRPC reads these once, when it is first imported.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # or each stranger's handshake prints a line
os.environ.setdefault("GRPC_DNS_RESOLVER", "native")  # the system's, as every other program uses
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")  # no child process goes on using gRPC

from federated.engines.grpc.agent import serve
from federated.engines.grpc.connection import Credentials, probe
from federated.engines.grpc.engine import GrpcEngine
from federated.engines.grpc.failures import Unreachable
from federated.engines.grpc.frames import Hello
from federated.engines.grpc.route import Route

__all__ = ["Credentials", "GrpcEngine", "Hello", "Route", "Unreachable", "probe", "serve"]
