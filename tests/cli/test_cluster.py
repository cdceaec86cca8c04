"""What `federated cluster start` refuses before it starts anything, and the ready files."""

import socket
from pathlib import Path

import pytest

from federated.cli import main
from federated.engines.ray.node import read_token
from federated.errors import InputError
from federated.settings.files import read_settings
from federated.settings.site import SiteSettings
from federated.settings.study import StudySettings

READY = Path(__file__).resolve().parents[2] / "sites" / "cluster"
TOKEN = "0123456789abcdef" * 4


@pytest.fixture
def start(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("federated.cli.cluster.run_until_stopped", lambda: None)
    monkeypatch.setattr(
        "federated.engines.ray.node.running_node", lambda *_, **__: pytest.fail("Ray was started.")
    )
    monkeypatch.setattr("federated.engines.ray.node.NODE_PORTS", (0,))

    def refusal(*arguments):
        usual = ["--name", "north", "--ip", "127.0.0.1", "--token", str(tmp_path / "token")]
        assert main(["cluster", "start", *usual, *arguments]) == 2
        return capsys.readouterr().err

    return refusal


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--name", "north wing"], "A node's name"),
        (["--ip", "0.0.0.0"], "not a machine's IPv4 address"),
        (["--ip", "north.example"], "not a machine's IPv4 address"),
        (["--port", "10500"], "The port must be"),
        (["--port", "70000"], "The port must be"),
        (["--join", "127.0.0.1"], "and its port"),
        (["--join", "ray://127.0.0.1:1"], "and its port"),
        (["--join", "127.0.0.1:1"], "Copy the token file"),
    ],
)
def test_a_wrong_option_is_named(start, arguments, cause):
    assert cause in start(*arguments)


def test_a_port_in_use_is_named(start):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Cannot listen at 127.0.0.1:{port}" in start("--port", str(port))


@pytest.mark.parametrize("text", [TOKEN, f"{TOKEN}\n", f"\ufeff{TOKEN}\r\n", f" {TOKEN} \n\n"])
def test_a_token_is_read_however_it_was_pasted(text, tmp_path):
    (tmp_path / "token").write_bytes(text.encode())
    assert read_token(tmp_path / "token") == TOKEN


@pytest.mark.parametrize("content", [b"", b"short", b"two words " * 4, TOKEN.encode("utf-16"), b"a" * 10_000])
def test_what_is_no_token_is_refused_without_being_shown(content, tmp_path):
    (tmp_path / "token").write_bytes(content)
    with pytest.raises(InputError, match="does not hold a token") as raised:
        read_token(tmp_path / "token")
    assert "0123" not in str(raised.value)


def test_the_ready_files_are_valid_and_agree():
    study, site = (
        read_settings(READY / "study.toml", StudySettings),
        read_settings(READY / "site.toml", SiteSettings),
    )
    assert site.name in study.cluster.sites
    assert site.atlas == study.atlas


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        (":6379", "", "cluster.address: write the head's"),
        ('"/data/north/', '"north/', "cluster.sites.north.file: write the whole path"),
        ("wait = 600", "wait = 0", "cluster.wait"),
        ('node = "north"', 'nod = "north"', "Did you mean 'node'"),
    ],
)
def test_a_wrong_setting_is_named(right, wrong, cause, tmp_path):
    (tmp_path / "study.toml").write_text((READY / "study.toml").read_text().replace(right, wrong))
    with pytest.raises(InputError, match=cause):
        read_settings(tmp_path / "study.toml", StudySettings)
