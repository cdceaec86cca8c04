"""Ray is quiet while it runs, and gone afterwards."""

import ipaddress
import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from federated.engines.ray import remote
from federated.engines.ray.engine import ray_engine
from federated.errors import InputError, SiteError, SitesRestarted
from federated.protocol.cohort_pb2 import OpenRequest
from federated.protocol.envelope_pb2 import Reply, Request
from tests.cohorts import cohort, setups
from tests.engines.engines import found_in_memory, process_of

ROOT = Path(__file__).resolve().parents[3]
DRIVER = """
import os, signal, sys
if sys.argv[1] == "success":
    import ray  # too early for the quiet settings to be read from the environment
from federated.engines.ray.engine import ray_engine
from tests.cohorts import cohort, setups

signal.signal(signal.SIGINT, signal.default_int_handler)
before = dict(os.environ), signal.getsignal(signal.SIGTERM)
try:
    with ray_engine(setups([cohort(0, 9, 9)])) as engine:
        engine.exchange(b"")
        print("running", flush=True)
        sys.stdin.readline()
        if sys.argv[1] == "error":
            raise ZeroDivisionError
        while sys.argv[1] != "success":
            engine.exchange(b"")
finally:
    same = os.environ["HOME"] == before[0]["HOME"] and signal.getsignal(signal.SIGTERM) == before[1]
    print("restored" if same else "changed", flush=True)
    sys.stdin.readline()
"""


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def addresses(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            for connection in process.net_connections("inet"):
                for end in filter(None, (connection.laddr, connection.raddr)):
                    address = ipaddress.ip_address(end.ip)
                    yield getattr(address, "ipv4_mapped", None) or address


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize("ending", ["success", "error", "SIGINT", "SIGTERM"])
def test_ray_keeps_to_loopback_and_is_gone_while_the_caller_lives_on(ending, tmp_path):
    environment = os.environ | {"HOME": str(tmp_path), "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", DRIVER, ending], cwd=ROOT, env=environment, **pipes
    ) as driver:
        try:
            assert driver.stdout.readline() == "running\n"
            started = psutil.Process(driver.pid).children(recursive=True)
            raylet = next(process for process in started if process.name() == "raylet")
            home = Path(raylet.environ()["HOME"])
            assert json.loads((home / "ray_bootstrap_config.yaml").read_text()) == {}
            assert raylet.environ()["RAY_USAGE_STATS_ENABLED"] == "0"
            used = list(addresses([psutil.Process(driver.pid), *started]))
            assert used
            assert all(address.is_loopback for address in used)

            print(file=driver.stdin, flush=True)
            if ending.startswith("SIG"):
                driver.send_signal(getattr(signal, ending))
            assert driver.stdout.readline() == "restored\n"
            assert not [process for process in started if is_alive(process)]
            assert not home.exists()
            assert not (tmp_path / ".ray").exists()
            driver.stdin.close()
            assert (driver.wait() == 0) == (ending == "success")
        finally:
            driver.kill()


def test_a_session_that_is_running_already_is_left_running_and_hears_nothing(running_ray, tmp_path):
    import ray

    def inspect(_):
        print("patient-7", flush=True)
        heavy = {"nilearn", "pandas", "sklearn"} & set(sys.modules)
        from threadpoolctl import threadpool_info

        return (
            heavy,
            os.environ["HOME"],
            {p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas"},
        )

    with ray_engine(setups([cohort(0, 9, 9)], log=tmp_path / "site.log")) as engine:
        actor = engine.remotes[0].actor
        engine.remotes[0]._channel.close()  # which frees it for another call
        assert ray.get(actor.__ray_call__.remote(inspect)) == (set(), str(Path.home()), {1})
        assert "patient-7" in (tmp_path / "site.log").read_text()
    assert ray.is_initialized()
    assert ray.get(ray.put(1)) == 1


def test_lost_actors_are_named_and_replaced_until_one_keeps_dying_at_one_point(
    running_ray, caplog, capsys, monkeypatch
):
    monkeypatch.setattr("federated.engines.ray.engine.SAME_POINT", 2)
    monkeypatch.setattr(remote, "_WORRYING", 2)
    request = Request(open=OpenRequest()).SerializeToString()
    with ray_engine(setups([cohort(0, 9, 9), cohort(1, 12, 9)]), wait=6) as engine:
        expected = engine.exchange(request)
        assert Reply.FromString(expected[1]).HasField("summands")
        bystander, hung = process_of(engine, 0), process_of(engine, 1)
        hung.suspend()
        with pytest.raises(SitesRestarted) as raised:
            engine.exchange(request)
        assert raised.value.names == ("site1",)
        assert "Waiting for site 'site1', which has been silent" in caplog.text

        process_of(engine, 1).kill()  # a round sooner than the last time, so it is not the same point
        with pytest.raises(SitesRestarted):
            engine.exchange(request)
        assert "Waiting for site 'site1'. Its process ended." in caplog.text

        assert engine.exchange(request) == expected
        process_of(engine, 1).kill()  # at the point where it hung
        with pytest.raises(SiteError, match=r"site 'site1': It was lost 2 times at the same point.*memory"):
            engine.exchange(request)
        assert process_of(engine, 0) == bystander
        assert not psutil.wait_procs([hung], timeout=60)[1]
    assert "site0" not in caplog.text
    assert capsys.readouterr().out == ""


def test_sites_that_are_asked_in_turn_each_get_their_own_request_and_a_lost_one_is_named(running_ray):
    opening = Request(open=OpenRequest()).SerializeToString()
    with ray_engine(setups([cohort(k, 9 + k, 9) for k in range(3)])) as engine:
        requests = [opening, b"", opening]
        expected = engine.exchange(requests)
        assert len(set(expected)) == 3
        engine._ahead, engine._was_quick = 2, True
        assert engine.exchange(requests) == expected
        process_of(engine, 2).kill()
        engine._was_quick = True
        with pytest.raises(SitesRestarted) as raised:
            engine.exchange(requests)
        assert raised.value.names == ("site2",) and engine.exchange(requests) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux copies workers")
def test_actors_are_copies_that_hold_only_their_own_rows_and_start_without_the_server_too(running_ray):
    sites, request = setups([cohort(0, 9, 9), cohort(1, 12, 9)]), Request(open=OpenRequest())
    rows = [site.source.features[0, :4].tobytes() for site in sites]
    with ray_engine(sites) as engine:
        expected = engine.exchange(request.SerializeToString())
        first, second = process_of(engine, 0), process_of(engine, 1)
        server = first.parent()
        assert server == second.parent() and server.ppid() == os.getpid() and server.name() != "raylet"
        assert [found_in_memory(p, rows) for p in (first, second, server)] == [{rows[0]}, {rows[1]}, set()]
        server.kill()
        second.kill()
        with pytest.raises(SitesRestarted):
            engine.exchange(request.SerializeToString())
        assert engine.exchange(request.SerializeToString()) == expected
        assert process_of(engine, 1).parent().name() == "raylet"
    assert not psutil.wait_procs([first], timeout=60)[1]


def test_too_many_actors_for_the_memory_are_refused_at_once(monkeypatch):
    memory = psutil.virtual_memory()._replace(available=10**9)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    with pytest.raises(InputError, match='"local" engine'), ray_engine(setups([cohort(0, 9, 9)] * 50)):
        pass
