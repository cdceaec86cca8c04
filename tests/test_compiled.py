import os
import subprocess
import sys

from tests.conftest import ROOT

PROGRAM = """
import sys, time
from numba.extending import overload
from federated.compiled import kernel

def factor(): ...

@overload(factor)
def slow_to_compile():
    time.sleep(0.5)
    return lambda: 2

@kernel
def twice(x):
    return factor() * x

twice.compiled
print(flush=True)
sys.stdin.readline()
print(twice(21), sum(twice.compiled.stats.cache_misses.values()))
"""


def test_of_processes_that_need_a_kernel_at_once_only_one_compiles_it(tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, program]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": environment}
    with subprocess.Popen(command, **pipes) as one, subprocess.Popen(command, **pipes) as other:
        for process in (one, other):
            process.stdout.readline()
        for process in (one, other):
            process.stdin.close()
        assert sorted(process.stdout.read() for process in (one, other)) == ["42 0\n", "42 1\n"]
