"""Each page's blocks are run in order, in a folder of small simulated files that have the names it uses.

sh      is run, with `--engine local`. What is listed in NOT_RUN is only checked against its program.
python  is run, and a warning is an error.
toml    must be valid settings, by itself or added to a study. If its first line is `# NAME.toml`, it is
        also saved under that name, and may only add to a file that is there already. If it is
        `# Add to NAME.toml`, its one table is added to that file.
text    is not run, so may hold no command that is not listed. In the tutorial it must have been printed.
"""

import re
import shlex
import shutil
import tomllib
import warnings
from contextlib import chdir
from pathlib import Path

import pytest

from federated.cli import main
from tests.docs.commands import PROGRAMS, check, commands, help_of
from tests.docs.pages import PAGES, ROOT, blocks, inline_code
from tests.docs.settings import validate

# Patterns for "PAGE: COMMAND", and why each is not run here.
NOT_RUN = {
    r".*: pip install ": "It changes the environment. .ci/run and .ci/install run it.",
    r".*: (\w+=\S+ )*pytest": "It would run these tests again.",
    r".*: python -m benchmarks": "It takes from minutes to hours.",
    r"README.md: federated demo$": "tests/cli/test_study_commands.py and .ci/install run it.",
    r"sites/README.md: federated .* sites/adhd200.toml": "It needs data that are not part of the project.",
    r"docs/guides/own-data.md: federated init (?!subjects.csv scans )": "It needs a pipeline's output. "
    "tests/cli/test_init_choices.py runs it on a small one.",
    r"docs/guides/hospital-network.md: federated site preflight ": "It needs a consortium. "
    "tests/consortium/test_preflight.py runs it.",
    r"docs/guides/cluster.md: federated (cluster start|fit) ": "It needs several machines. "
    "tests/engines/ray/test_cluster.py runs it with its own addresses.",
    r"docs/\w+/(consortium|join).md: federated ": "It needs several parties. "
    "tests/consortium/test_guide.py runs it.",
}
EXTENDING = "docs/guides/add-an-analysis.md"  # which tests/analyses/test_outside.py follows
STUDY = """\
atlas = "nodes.csv"
[data]
subjects = "subjects.csv"
id = "id"
site = "site"
label = "diagnosis"
case = 1
control = 0
files = "scans/{id}.npy"
kind = "correlation"
[model]
coupling = "pooled"
lam = [0.03, 0.01]
gamma = 0.01
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("files")):
        main(["simulate", ".", "--regions=10", "--sites=3", "--subjects=120", "--effect=0.3"])
        Path("matrices").rename("scans")
        table = Path("subjects.csv").read_text().replace(",case,", ",1,").replace(",control,", ",0,")
        Path("subjects.csv").write_text(table)
        Path("study.toml").write_text(STUDY)
        Path("new.toml").write_text(STUDY.replace("[model]", 'keep = { site = "site1" }\n[model]'))
        return Path.cwd()


def shell_commands(language, text):
    lines = text.splitlines()
    return commands("\n".join({"sh": lines, "text": filter(PROGRAMS.match, lines)}.get(language, ())))


def reasons(page, words):
    return {pattern for pattern in NOT_RUN if re.match(pattern, f"{page}: {' '.join(words)}")}


def run(words):
    assert words[0] == "federated", f"`{shlex.join(words)}` is neither run nor listed."
    engine = ["--engine=local"] * ("--engine" in help_of(words[1:]))
    assert main([*words[1:], *engine]) == 0, shlex.join(words)


def merged(first, second):
    both = {
        key: merged(first[key], table) for key, table in second.items() if isinstance(first.get(key), dict)
    }
    return first | second | both


def check_settings(text):
    values = tomllib.loads(text)
    if named := re.match(r"# (\w+\.toml)\n", text):
        if (path := Path(named[1])).exists():
            assert merged(values, tomllib.loads(path.read_text())) == values
        path.write_text(text)
    elif named := re.match(r"# Add to (\w+\.toml)\n(\[\w+\]\n)", text):
        before, _, after = Path(named[1]).read_text().partition(named[2])
        Path(named[1]).write_text(before + text + after)
        values = tomllib.loads(before + text + after)
    elif not values.keys() & {"format", "name"}:
        values = merged(tomllib.loads(STUDY.split("[model]")[0] + 'covariates = "age"'), values)
    validate(values)


def check_was_printed(text, printed):
    """But for the breaking of lines, and the little by which scores differ between processors."""
    parts = re.split(r"(\d\.\d+)", " ".join(text.split()))
    found = re.search(r"(\d\.\d+)".join(map(re.escape, parts[::2])), " ".join(printed.split()))
    assert found, printed
    assert list(map(float, parts[1::2])) == pytest.approx(list(map(float, found.groups())), abs=0.02)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page) and page != EXTENDING])
def test_a_page_can_be_followed(page, files, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    typed = [words[1:2] for block in blocks(page) for words in shell_commands(*block)]
    if ["simulate"] not in typed:  # otherwise the reader starts from nothing
        own = ["study.toml"] * (["init"] in typed)
        shutil.copytree(files, tmp_path, ignore=shutil.ignore_patterns(*own), dirs_exist_ok=True)
    names, printed = {}, ""
    for language, text in blocks(page):
        assert language in ("sh", "python", "toml", "text"), f"Nothing covers this block:\n{text}"
        for words in shell_commands(language, text):
            (check if reasons(page, words) else run)(words)
        if language == "python":
            with warnings.catch_warnings():
                warnings.simplefilter("error", UserWarning)  # scikit-learn turns a failure into one
                exec(compile(text, page, "exec"), names)
        elif language == "toml":
            check_settings(text)
        elif language == "text" and page == "docs/tutorial.md":
            printed += capsys.readouterr().out
            check_was_printed(text, printed)


def test_every_excuse_is_still_needed():
    typed = [(page, words) for page in PAGES for block in blocks(page) for words in shell_commands(*block)]
    assert set().union(*(reasons(*each) for each in typed)) == set(NOT_RUN)


@pytest.mark.parametrize("page", ["guides/consortium", "guides/join", "reference/consortium"])
def test_the_consortiums_commands_are_all_in_the_form_that_its_test_follows(page):
    scripts = [text for language, text in blocks(f"docs/{page}.md") if "\nfederated " in f"\n{text}"]
    assert scripts and all(text.startswith("# At ") for text in scripts)


@pytest.mark.parametrize("page", [page for page in PAGES if page != "CHANGELOG.md"])
def test_commands_within_sentences_exist_and_have_the_options_named(page):
    for code in filter(PROGRAMS.match, inline_code(page)):
        if code.startswith("federated"):  # often only the start of a command, or its outline
            known = help_of(re.match(r"federated((?: [a-z]+(?!\S)){0,2})", code)[1].split())
            assert set(re.findall(r"--[\w-]+", code)) <= set(re.findall(r"--[\w-]+", known)), code
        else:
            for words in commands(code):
                check(words)


@pytest.mark.parametrize("name", ["cluster/federated-node.service", "consortium/federated-site.service"])
def test_a_service_starts_a_real_command(name):
    (line,) = re.findall(r"^ExecStart=\S*/(.*)", (ROOT / "sites" / name).read_text(), re.MULTILINE)
    check(shlex.split(line))
