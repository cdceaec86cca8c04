"""Check a command line against the program that would take it, without running that."""

import io
import re
import shlex
import sys
import tomllib
from contextlib import ExitStack, redirect_stdout
from unittest.mock import patch

import pytest

from federated.cli import COMMANDS, main
from tests.docs.pages import ROOT

PROGRAMS = re.compile(r"(\w+=\S* )*(federated|pip|pytest|python|uv|\.ci/\w+)( |$)")


def commands(script):
    """The words of each command in a shell script."""
    lines = (" ".join(map(shlex.quote, shlex.split(line, comments=True))) for line in script.splitlines())
    return [shlex.split(command) for line in lines if line for command in line.split(" '&&' ")]


def help_of(words):
    """Of the deepest command that the words name."""
    with redirect_stdout(io.StringIO()) as text, pytest.raises(SystemExit) as raised:
        main([*words, "--help"])
    assert raised.value.code == 0, f"There is no `federated {shlex.join(words)}`."
    return text.getvalue()


def check(words):
    variables = [word.split("=")[0] for word in words if re.match(r"[A-Z_]+=", word)]
    match words[len(variables) :]:
        case ["federated", *arguments]:
            with ExitStack() as stack:
                for name in COMMANDS:
                    stack.enter_context(patch(f"federated.cli.{name}.run", return_value=0))
                assert main(arguments) == 0
        case ["python", "-m", "benchmarks", *arguments]:
            _check_benchmarks(arguments)
        case ["python", "-m", module]:
            assert (ROOT / f"{module.replace('.', '/')}.py").is_file()
        case ["pip", "install", "-e", project] | ["pip", "install", project]:
            found = re.fullmatch(r"\.(?:\[(.*)\])?", project)
            extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
            assert found and (not found[1] or set(found[1].split(",")) <= set(extras))
        case ["pytest", *arguments]:
            _check_pytest(variables, arguments)
        case ["uv", "run", script]:
            assert (ROOT / script).is_file()
        case [script, *arguments] if script.startswith(".ci/"):
            assert (ROOT / script).is_file()
            _check_pytest(variables, arguments)
        case _:
            pytest.fail(f"Nothing checks `{shlex.join(words)}`.")


def _check_benchmarks(arguments):
    from benchmarks import __main__ as benchmarks

    with (
        patch.object(sys, "argv", ["benchmarks", *arguments]),
        patch.object(benchmarks, "warm_up", side_effect=StopIteration),  # the first step after parsing
        pytest.raises(StopIteration),
    ):
        benchmarks.main()


def _check_pytest(variables, arguments):
    paths = [ROOT / argument for argument in arguments if argument.startswith("tests")]
    assert all(path.exists() for path in paths)
    source = "".join(path.read_text("utf-8") for path in paths if path.is_file())
    keywords = [arguments[at + 1] for at, argument in enumerate(arguments) if argument == "-k"]
    assert all(word in source for word in (*variables, *keywords))
