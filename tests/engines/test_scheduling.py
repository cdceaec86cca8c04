import threading
from collections import Counter
from contextlib import closing

from federated.engines.scheduling import Machine, Scheduler


def test_machines_work_at_the_same_time_and_none_runs_more_sites_than_it_has_cores():
    small, large = Machine("small", 1), Machine("large", 3)
    machines = [small, large, large, large] * 3
    together, threads = threading.Barrier(4, timeout=30), set()

    def ask(site):
        together.wait()  # passes only while all four cores are busy
        threads.add((machines[site], threading.get_ident()))
        return site

    with closing(Scheduler(machines)) as scheduler:
        assert scheduler.run(ask) == list(range(12))
    assert Counter(machine for machine, _ in threads) == {small: 1, large: 3}
