"""A site whose only way out is a web proxy."""

import base64
import logging
import socket
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

from federated.engines.grpc import Route, Unreachable, connection, probe
from federated.errors import InputError
from federated.settings.consortium import MembershipSettings
from federated.settings.files import read_settings
from tests.consortium.deployment import free_port
from tests.engines.grpc.network import HELLO, PAST, Authority, Echo, Relay, agent, at, eventually, to
from tests.proxies import LOGIN, PASSWORD, web_proxy


@contextmanager
def proxied(folder, port):
    """A route to that port, and the proxy's log."""
    with web_proxy(folder, "127.0.0.1", own := free_port(), port) as log:
        yield Route(at(port), at(own), LOGIN), log


def failure(route, credentials):
    with pytest.raises(Unreachable) as raised:
        probe(route, credentials)
    told = f"{raised.value} {raised.value.detail} {route} {route!r}"
    assert PASSWORD not in told and base64.b64encode(LOGIN).decode() not in told
    return str(raised.value)


def test_a_study_goes_through_the_proxy_and_outlives_its_restart(one, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("no_proxy", "127.0.0.1")  # which must not overrule the site file
    caplog.set_level(logging.INFO)
    site, large, port = Echo("a"), np.random.default_rng(0).bytes(3 << 20), free_port()
    with (
        one.engine() as engine,
        agent(None, one.sites["a"], site, Route(at(engine.port), at(port), LOGIN)),
    ):
        for _ in range(2):
            eventually(lambda: "No web proxy answers" in caplog.text)
            with web_proxy(tmp_path, "127.0.0.1", port, engine.port) as log:
                assert engine.exchange(large) == [b"a" + large]
                assert f"CONNECT {at(engine.port)}" in log()
                caplog.clear()
    assert len(site.hellos) == 1


def test_each_refusal_of_a_proxy_is_named(one, tmp_path):
    own = one.sites["a"]
    with one.engine() as engine, proxied(tmp_path, engine.port) as (route, _):
        assert probe(route, own) == HELLO
        assert "password, or refused these (HTTP 407)" in failure(replace(route, login=None), own)
        assert "password, or refused these (HTTP 40" in failure(replace(route, login=LOGIN + b"!"), own)
        assert "forbids a connection to 127.0.0.1:9 (HTTP 403)" in failure(replace(route, address=at(9)), own)
        assert "No web proxy answers" in failure(replace(route, proxy=at(engine.port)), own)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with proxied(tmp_path, unused.getsockname()[1]) as (route, _):
            assert f"could not reach {route.address}" in failure(route, own)


def test_certificates_are_checked_and_named_through_a_proxy(one, tmp_path):
    with one.engine() as engine, proxied(tmp_path, engine.port) as (route, _):
        expired = one.authority.site("a", one.sites["a"].key, PAST)
        assert "This site's certificate expired on 2021-01-01" in failure(route, expired)
        assert "revoked" in failure(route, one.authority.site("a"))
        # The proxy's own address is on the certificate, and must not pass for the coordinator's name.
        assert "not for that name" in failure(replace(route, address=f"localhost:{engine.port}"), expired)
    one.coordinator = Authority().coordinator()  # as a proxy that inspects TLS would show
    with one.engine() as engine, proxied(tmp_path, engine.port) as (route, _):
        assert "inspects TLS" in failure(route, one.sites["a"])


def test_a_coordinator_that_hangs_up_once_has_refused_no_certificate(one):
    with one.engine() as engine, Relay(engine.port) as relay:
        relay.cut_after("down", 100)
        with (
            pytest.raises(Unreachable) as raised,
            connection.dial(to(relay.port), one.sites["a"], "Probe") as line,
        ):
            next(line[0])
    assert raised.value.is_absence


def test_an_unused_variable_is_pointed_out(one, monkeypatch):
    monkeypatch.delenv("HTTPS_PROXY", raising=False)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        route = to(unused.getsockname()[1])
        monkeypatch.setenv("https_proxy", f"http://{LOGIN.decode()}@{route.address}")
        assert "https_proxy is set here" in failure(route, one.sites["a"])
        monkeypatch.delenv("https_proxy")
        assert "https_proxy" not in failure(route, one.sites["a"])


def settings(folder, proxy, login=LOGIN):
    (folder / "login").write_bytes(login)
    (folder / "s.toml").write_text(f'coordinator = "c:443"\nproxy = "{proxy}"\nproxy_login = "login"\n')
    return read_settings(folder / "s.toml", MembershipSettings)


@pytest.mark.parametrize("proxy", ["p.example:3128", "http://p.example:3128", " HTTP://p.example:3128/ "])
@pytest.mark.parametrize("saved", ["{}", "{} \n \n", "\ufeff{}\r\n\r\n"])
def test_a_proxy_as_people_write_it(tmp_path, proxy, saved):
    login = "WARD\\zoë:p@ss: %40"
    found = settings(tmp_path, proxy, saved.format(login).encode())
    assert (found.proxy, found.login()) == ("p.example:3128", login.encode())


@pytest.mark.parametrize(
    ("proxy", "login", "remedy"),
    [
        (f"http://{LOGIN.decode()}@p:3128", LOGIN, "a file of its own"),
        ("https://p:3128", LOGIN, "cannot be used"),
        ("http://p/wpad.pac", LOGIN, "with its port"),
        ("p:3128", PASSWORD.encode(), "one line, user:password"),
        ("p:3128", LOGIN + b"\nHost: other", "one line, user:password"),
        ("p:3128", LOGIN.decode().encode("utf-16"), "UTF-8"),
    ],
)
def test_a_wrong_setting_is_refused_without_repeating_the_password(tmp_path, proxy, login, remedy):
    with pytest.raises(InputError, match=remedy) as raised:
        settings(tmp_path, proxy, login).login()
    assert PASSWORD not in str(raised.value)
