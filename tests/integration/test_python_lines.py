"""Each line of a script gets the native work that it called."""

import glob
import os
import shutil
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from support import needs_x86, profroof, recorded, runs

from profroof.collectors.protocol import Tracing

pytestmark = needs_x86

# Those of pyenv too, where there are any.
PYTHONS = {
    os.path.realpath(each)
    for each in (
        *glob.glob(os.path.expanduser("~/.pyenv/versions/3.1[0-4].*/bin/python3")),
        *filter(None, (shutil.which(f"python3.{minor}") for minor in range(10, 15))),
    )
    if "shims" not in each
}
LIBRARY = """#include <pthread.h>
double sink;
void add(long n) { volatile double x = 0; while (n--) x = x + 1.5; }
static void *work(void *n) { return add((long)n), n; }
void add_in_a_thread(long n) { pthread_t id; pthread_create(&id, 0, work, (void *)n), pthread_join(id, 0); }
"""
SCRIPT = """import ctypes, functools, sys
library = ctypes.CDLL(sys.argv[1])
class Solver:
    def step(self):
        library.add(30_000)
        total = sum(range(100))
        functools.partialmethod(lambda _: 0); library.add(
            5_000)
        library.add_in_a_thread(70_000)
for _ in range(20):
    Solver().step()
library.add(1_000_000)
"""


def lines_of(run):
    """By name, then by quantity."""
    found = defaultdict(dict)
    for row in run.measurements:
        if run.scopes[row.scope].kind == "python_line":
            key = row.quantity if row.callee is None else (row.quantity, run.scopes[row.callee].name)
            found[run.scopes[row.scope].name.removeprefix("Solver.")][key] = row.value
    return found


@pytest.mark.parametrize(
    "python", [sys.executable, *(pytest.param(each, marks=pytest.mark.large) for each in sorted(PYTHONS))]
)
def test_lines_have_exactly_the_flops_that_they_called(build, python):
    Path("größe.py").write_text(SCRIPT)
    lines = lines_of(recorded(python, "-S", "größe.py", build(LIBRARY, "-O1 -shared -fPIC -pthread")))
    flops = {name: each["flops"] for name, each in lines.items() if "größe" in name and each["flops"] > 100}
    assert flops == {
        "step größe.py:5": 20 * 30_000,
        "step größe.py:7": 20 * 5_000,
        "step größe.py:9": 20 * 70_000,
        "<module> größe.py:12": 1_000_000,
    }
    assert ("called_work", "add") in lines["step größe.py:5"]
    assert lines["(Python interpreter)"]["instructions"] > 1e6


NUMPY = """import numpy as np
n, m = 400, 1_000_000
a, x = np.ones((n, n)), np.ones(m)
for _ in range(60):
    product = a @ a
    total = np.sum(x)
    temporary = x * x + x
"""


@pytest.mark.large
def test_a_numpy_script():
    Path("script.py").write_text(NUMPY)
    run = recorded(sys.executable, "script.py", tracing=Tracing.BURSTS)
    lines = runs.kernels(run, by="line")
    for line, flops in ((5, 2 * 400**3), (6, 1e6), (7, 2e6)):
        assert lines[f"<module> script.py:{line}"].flops == pytest.approx(60 * flops, rel=0.01)
    assert os.path.abspath("script.py") in run.sources
    assert "allocated at script.py:7" in {scope.name for scope in run.scopes if scope.kind == "array"}


@pytest.mark.large
def test_lines_with_no_time_give_way_to_native_code(build):
    Path("script.py").write_text(SCRIPT.replace("1_000_000", "100_000_000"))
    library = build(LIBRARY, "-O1 -shared -fPIC -pthread")
    profroof("record", "--collector=trace", "--rerun", sys.executable, "-S", "script.py", library)
    assert "add script.py:12 takes" in profroof("report").stdout
    lines = profroof("report", "--by=line").stdout
    assert "script.py:12 does the most work" in lines and "work-varies" not in lines


MANY_STEPS = """import ctypes, sys
library = ctypes.CDLL(sys.argv[1])
for _ in range(30_000):
    library.add(30)
    library.walk(30)
    library.add(10)
    library.walk(90)
"""
WALK = "void walk(long n) { static volatile char cells[128][64]; while (n--) cells[n][0] = 1; }"


def test_many_short_steps_keep_their_flops_exactly_and_the_rest_in_proportion(build):
    Path("script.py").write_text(MANY_STEPS)
    library = build(LIBRARY + WALK, "-O1 -shared -fPIC -pthread")
    lines = lines_of(recorded(sys.executable, "-S", "script.py", library, tracing=Tracing.BURSTS))
    assert [lines[f"<module> script.py:{line}"]["flops"] for line in (4, 6)] == [900_000, 300_000]
    short, long = (lines[f"<module> script.py:{line}"]["called_work", "walk"] for line in (5, 7))
    assert long / short == pytest.approx(3, rel=0.2)
