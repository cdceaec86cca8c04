import subprocess
import sys

from tests.namespaces import network

LISTEN = "import socket, sys; s = socket.create_server(('', 9000)); print(flush=True); sys.stdin.read()"
DIAL = "import socket, sys; socket.create_connection((sys.argv[1], 9000), float(sys.argv[2]))"


def test_machines_reach_each_other_unless_cut_and_leave_nothing_behind():
    with network("a", "b") as machines:
        a, b = machines.values()

        def reaches(seconds):
            command = [*b.prefix, sys.executable, "-c", DIAL, a.address, str(seconds)]
            return subprocess.run(command, capture_output=True).returncode == 0

        server = subprocess.Popen(
            [*a.prefix, sys.executable, "-c", LISTEN], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        server.stdout.readline()
        assert reaches(10)
        a.cut()
        assert not reaches(0.2)
        a.mend()
        assert reaches(10)
        routes = subprocess.check_output([*b.prefix, "ip", "route"], text=True).splitlines()
        assert [route.split()[0] for route in routes] == ["10.77.0.0/24"]
    server.communicate(timeout=10)
    assert server.returncode == -9
    assert a.namespace not in subprocess.check_output(["ip", "netns"], text=True)
