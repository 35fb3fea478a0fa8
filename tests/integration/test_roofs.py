"""Measuring this computer's roofs. Only their shape is known."""

import json
import os
import signal
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import pytest
from support import EXAMPLES, MIB, codes, command, needs_x86, profroof, report
from support.in_process import reports

from profroof.data.machine import machine_file
from profroof.data.options import silent
from profroof.host.topology import read_topology
from profroof.recording import roofs
from profroof.roofs import cache, driver, plan


@pytest.mark.large
def test_with_no_machine_a_prediction_has_this_computers_roofs():
    (run,) = reports("predict", "textbook")
    (roof,) = (each for each in run["machines"][0]["memory"] if each["roof"] and each["level"] == "DRAM")
    assert run["machines"][0]["origin"] == "measured"
    assert run["by_name"]["fused"]["bound_seconds"] == pytest.approx(16e6 / roof["bytes_per_s"])


@needs_x86
def test_an_assembler_that_is_too_old_costs_only_the_new_instructions(monkeypatch):
    Path("old-cc").write_text('#!/bin/sh\ncase "$*" in *WITH_avx512_fp16*) exit 1;; esac\nexec cc "$@"\n')
    monkeypatch.setenv("CC", f"sh {Path.cwd()}/old-cc")
    _, built = driver.build(replace(read_topology(), flags=frozenset({"avx512_fp16", "avx512_bf16"})))
    assert built.flags == {"avx512_bf16"}


def test_threads_that_take_turns_on_one_cpu_do_not_count_twice():
    """The clock is read under the same load, and no core does two adds of one chain in a cycle."""
    program, topology = driver.build(read_topology())
    (chain,) = (
        each
        for each in plan.BenchmarkPlan(topology, 1).arithmetic()
        if each.visit.function == "add_chain_fp64_scalar"
    )
    with driver.Driver(program, MIB, [topology.cpus[0]] * 4) as running:
        running.run([chain.visit._replace(samples=20)])
        figure = running.figure(chain.visit)
    assert 0 < figure.best * chain.work < figure.clock_hz


@pytest.mark.large
def test_machine_on_this_computer():
    done = profroof("machine", "--json", "--plot", "curves.svg", "-o", "here.toml")
    assert done.returncode == 0, done.stderr
    machine = json.loads(done.stdout)
    assert (machine["schema"], machine["threads"]) == (1, 1)
    levels = [each["level"] for each in machine["levels"]]
    assert levels == [*([each.level for each in read_topology().caches] or ["L1"]), "DRAM"]
    (from_file,) = machine_file.load(Path("here.toml"))
    for group, key, figure, names in (
        ("compute", "precision", "flops_per_s", ["fp64", "fp32", "int32", "int8"]),
        ("memory", "level", "bytes_per_s", levels),
    ):
        for name in names:
            rates = [rate for rate in machine[group] if rate[key] == name]
            assert [rate[figure] for rate in rates if rate["roof"]] == [max(rate[figure] for rate in rates)]
            assert all(
                0 < rate[f"low_{figure}"] <= rate[f"median_{figure}"] <= rate[figure] for rate in rates
            )
        figures = {rate["name"]: rate[figure] for rate in machine[group]}
        assert {rate.name: rate.best for rate in getattr(from_file, group)} == pytest.approx(
            figures, rel=0.001
        )
    names = {rate["name"] for rate in machine["compute"] + machine["memory"]}
    assert {
        "FP64 scalar divide",
        "DRAM 128-bit streaming copy",
        "L1 128-bit triad",
        "DRAM scalar random",
    } <= names
    assert all(each["latency_seconds"] > 0 and each["latency_cycles"] > 0 for each in machine["levels"])
    assert all(each["latency_seconds"] and each["update_bytes_per_s"] for each in machine["by_size"])
    assert "Latency of a pointer chase" in Path("curves.svg").read_text()

    again = profroof("machine")
    assert again.stderr == "" and "FP64" in again.stdout
    assert max(map(len, again.stdout.splitlines())) <= 80
    refused = profroof("machine", "-o", "here.toml")
    assert refused.returncode == 2 and "--force" in refused.stderr


@needs_x86
def test_a_kernel_above_a_cached_roof_has_that_roof_measured_again(build, tmp_path):
    environment = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    (tmp_path / "cache/profroof/machines").mkdir(parents=True)
    (tmp_path / "cache/profroof/bin").symlink_to(driver.build(read_topology())[0].parent)
    topology = read_topology()
    real = next(roofs.machines(topology, [1], silent))
    low = replace(real, compute=[replace(each, flops_per_s=1e6) for each in real.compute])
    cache.update(tmp_path / "cache/profroof/machines" / cache.cpu_path(topology, 1).name, lambda _: low)
    done = profroof(
        "record", "--collector", "trace", build(EXAMPLES / "polynomial.c"), 1000, 4000, env=environment
    )
    assert "above a roof: measuring FP64" in done.stderr
    run = report()
    assert "above-roof" not in codes(run["by_name"]["polynomial"])
    assert {each["flops_per_s"] for each in run["machines"][0]["compute"] if each["precision"] == "fp32"} == {
        1e6
    }


def test_ctrl_c_ends_a_measurement_and_caches_nothing(tmp_path):
    environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path)}
    process = subprocess.Popen(command("machine"), env=environment, stderr=subprocess.PIPE, text=True)
    assert "measuring" in process.stderr.readline()
    time.sleep(1.5)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate()[1] and process.returncode == 130
    assert not list(tmp_path.glob("profroof/machines/*.json"))
