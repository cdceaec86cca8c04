# /// script
# requires-python = ">=3.11,<3.13"
# dependencies = ["grpcio-tools==1.62.3"]
# ///
"""Compile every .proto file here into federated/protocol/, or check that this has been done.

Run it with `uv run protos/generate.py`, which gives it an environment of its own. Generated code needs a
protobuf at least as new as its compiler, so the compiler is an old one, which would hold protobuf back.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from grpc_tools import protoc

PROTOS = Path(__file__).resolve().parent
ROOT = PROTOS.parent


def generated(root: Path) -> dict[Path, bytes]:
    paths = [*root.glob("federated/**/*_pb2.py"), *root.glob("federated/**/*_pb2.pyi")]
    return {path.relative_to(root): path.read_bytes() for path in paths}


def compiled() -> dict[Path, bytes]:
    sources = sorted(str(path) for path in PROTOS.rglob("*.proto"))
    with tempfile.TemporaryDirectory() as out:
        if protoc.main(["protoc", f"-I{PROTOS}", f"--python_out={out}", f"--pyi_out={out}", *sources]):
            sys.exit("protoc failed.")
        return generated(Path(out))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="change nothing; fail if any file is stale")
    check = parser.parse_args().check
    wanted, present = compiled(), generated(ROOT)
    stale = sorted(path for path in wanted.keys() | present.keys() if wanted.get(path) != present.get(path))
    if check and stale:
        sys.exit(f"Stale: {', '.join(map(str, stale))}. Run: uv run protos/generate.py")
    for path in stale:
        if path in wanted:
            (ROOT / path).write_bytes(wanted[path])
        else:
            (ROOT / path).unlink()


if __name__ == "__main__":
    main()
