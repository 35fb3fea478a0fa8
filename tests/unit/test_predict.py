"""Bounds with nothing run, what-if, and gates."""

import csv
from dataclasses import replace
from pathlib import Path

import pytest
from pytest import approx
from support import codes, runs
from support.gpu_mock import FP32_PER_S, FP64_PER_S, launch, raw_page
from support.in_process import call, kernels, params, refusal, reports, written
from support.runs import TRIAD, Function

from profroof.api import models
from profroof.data.machine import Level
from profroof.render.export.machine_toml import to_toml
from profroof.render.plot import report as plot

TEXTBOOK = "predict", "textbook", "--machine", "textbook"
# 80 GFLOP at 100 GFLOP/s, and next to no traffic: 0.8 s at the bound.
DENSE = Function("dense", 1.0, {"fp64.256.fma": 80e9}, (8e9, 8e6, 8e6, 8e6))


@pytest.mark.parametrize(
    ("name", "what_if", "size", "intensity", "bound", "seconds"),
    [
        ("two_pass", [], 32e6, 0.09375, 9.375e9, 0.32e-3),
        ("fused", [], 16e6, 0.1875, 18.75e9, 0.16e-3),
        ("fused", ["--what-if", "compute=2x"], 16e6, 0.1875, 18.75e9, 0.16e-3),
        ("fused", ["--what-if", "DRAM=2x"], 16e6, 0.1875, 37.5e9, 0.08e-3),
        ("two_pass_allocate", [], 48e6, 0.0625, 6.25e9, 0.48e-3),
        ("fused_allocate", [], 24e6, 0.125, 12.5e9, 0.24e-3),
    ],
)
def test_the_textbook_cases(name, what_if, size, intensity, bound, seconds):
    kernel = kernels(*TEXTBOOK, *what_if)[name]
    dram = kernel["levels"]["DRAM"]
    found = (
        kernel["flops"],
        dram["bytes"],
        dram["intensity"],
        kernel["bound_flops_per_s"],
        kernel["bound_seconds"],
    )
    assert found == approx((3e6, size, intensity, bound, seconds), rel=1e-12)
    assert (kernel["kind"], kernel["limit"], kernel["flops_origin"], dram["origin"]) == (
        "model",
        "DRAM",
        "modelled",
        "modelled",
    )
    assert (kernel["seconds"], kernel["efficiency"]) == (None, None)


def test_the_textbook_matrix_products_and_pairs():
    found = kernels(*TEXTBOOK, *params(m=512, bodies=1000))
    assert found["matmul_no_reuse"]["flops"] == 2 * 512**3 and found["pairs"]["flops"] == 499_500
    assert found["matmul_no_reuse"]["levels"]["DRAM"]["intensity"] == 1 / 8
    blocked = [
        kernels(*TEXTBOOK, *params(b=b))["matmul_blocked"]["levels"]["DRAM"]["intensity"] for b in (32, 64)
    ]
    assert blocked == [2, 4]


@pytest.mark.parametrize(("bandwidth", "ridge"), [("100GB/s", 10), ("50 GB/s", 20)])
def test_the_limit_changes_at_the_ridge(bandwidth, ridge):
    limits = [
        kernels(*TEXTBOOK, "--what-if", f"dram={bandwidth}", *params(b=16 * ridge + step))["matmul_blocked"][
            "limit"
        ]
        for step in (-1, 1)
    ]
    assert limits == ["DRAM", "compute"]


def test_the_least_time_and_the_sum_of_a_model():
    (run,) = reports(*TEXTBOOK, "--kernel", "fused")
    assert run["by_name"]["fused"]["resource_seconds"] == approx({"compute": 3e-6, "DRAM": 160e-6})
    assert run["by_name"]["fused"]["no_overlap_seconds"] == approx(163e-6)
    assert run["total"] == reports(*TEXTBOOK)[0]["total"] and list(run["by_name"]) == ["fused"]
    assert "fused 3.00 M 16.0 MB 0.188 DRAM 18.8 160 us 163 us" in call(*TEXTBOOK).text


def test_the_least_time_and_the_sum_of_a_recorded_kernel():
    path = runs.save(runs.make(TRIAD), "run.json")
    triad = kernels("report", path, "--levels", "L1")["triad"]
    assert triad["resource_seconds"] == approx(
        {"compute": 0.02, "L1": 0.06, "L2": 0.16, "L3": 0.32, "DRAM": 0.8}
    )
    assert (triad["bound_seconds"], triad["no_overlap_seconds"]) == approx((0.8, 1.36))


def test_what_a_machine_has_no_roof_for_is_unknown():
    model = written(
        "model.toml",
        """
        [kernels]
        half = { flops = 1e9, precision = "fp16", bytes = { DRAM = 1e9 } }
        cached = { flops = 1e9, bytes = { L2 = 1e9 } }
        copy = { flops = 0, bytes = { L2 = 1e9, DRAM = 1e9 } }
        sum = { flops = 1e9 }
        idle = { flops = 0, bytes = { DRAM = 0 } }
        """,
    )
    (run,) = reports("predict", model, "--machine", "textbook")
    found = {name: (each["bound_seconds"], codes(each)) for name, each in run["by_name"].items()}
    assert found == {
        "half": (None, ["incomplete"]),
        "cached": (None, ["incomplete"]),
        "copy": (0.01, []),
        "sum": (0.001, ["incomplete"]),
        "idle": (0, []),
    }
    assert run["total"] is None and "no roof for L2" in run["notes"][0]
    shown = call(
        "predict",
        model,
        "--machine",
        "textbook",
        "--what-if",
        "DRAM=2x",
        "--fail-on",
        "incomplete",
        "--plot",
        "plot.svg",
    )
    assert (
        shown.status == 1 and "whole model is unknown" in shown.text and "no bound as a whole" in shown.text
    )


def test_threads_choose_among_one_machines_files():
    files = [word for n in (1, 2) for word in ("--machine", written(f"{n}.toml", to_toml(runs.machine(n))))]
    seconds = [
        kernels("predict", "textbook", *files, *more)["fused"]["bound_seconds"]
        for more in ([], ["--threads", 1])
    ]
    assert seconds == approx([16e6 / 80e9, 16e6 / 40e9])
    assert "no roofs for --threads 3" in refusal("predict", "textbook", *files, "--threads", 3)


def test_a_prediction_is_drawn_hollow_at_its_bound():
    (axes,) = plot.draw(
        models.predict(Path("textbook"), machine_files=[Path("textbook")], globs=["fused"])
    ).axes
    (point,) = (line for line in axes.lines if line.get_gid() == "point 1 DRAM")
    assert tuple(point.get_xydata()[0]) == approx((0.1875, 18.75)) and point.get_markerfacecolor() == "none"


def test_a_models_text_stays_text():
    name = "=$x^$ [red]\\u001b[2J"
    model = written(
        "model.toml", f'name = "{name}"\nnotes = ["{name}"]\n[kernels."{name}"]\nflops = 8\nbytes.DRAM = 8'
    )
    shown = call("predict", model, "--machine", "textbook", "--csv", "table.csv").out
    assert shown.count("=$x^$ [red]\\x1b[2J") == 5 and "\x1b" not in shown
    with open("table.csv", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["name"], row["machine"], float(row["DRAM_intensity"])) == (
        "'=$x^$ [red]\\x1b[2J",
        "Textbook machine",
        1,
    )
    assert "would be lost" in refusal("predict", model, "--csv", model)


def test_an_unknown_name_gets_the_nearest():
    assert "did you mean 'textbook'" in refusal("predict", "texbook")
    assert "did you mean 'textbook'" in refusal("predict", "textbook", "--machine", "texbook")
    assert "No such file" in refusal("predict", "absent.toml")
    assert "did you mean 'fused'" in refusal(*TEXTBOOK, "--kernel", "fuzed")


def test_what_if_gives_each_kernels_new_limit_and_the_programs_gain():
    idle = Function("idle", 1.0)
    path = runs.save(runs.make(replace(TRIAD, seconds=2.0), DENSE, idle), "run.json")
    (run,) = reports("report", path, "--what-if", "DRAM=4x")
    triad, dense = run["by_name"]["triad"], run["by_name"]["dense"]
    # DRAM falls from 0.8 s to 0.2 s, which is under the 0.32 s that L3 needs.
    assert (triad["limit"], triad["before"]["limit"], dense["limit"]) == ("L3", "DRAM", "compute")
    assert (triad["bound_seconds"], triad["before"]["gain"], dense["before"]["gain"]) == approx(
        (0.32, 2.5, 1)
    )
    assert (triad["efficiency"], triad["before"]["efficiency"], triad["seconds"]) == approx((0.16, 0.4, 2))
    assert run["change"]["gain"] == approx(4 / (2 / 2.5 + 1 + 1))
    assert run["change"]["gain_with_same_gaps"] == approx(4 / (4 - 0.8 + 0.32))
    assert run["change"]["gain_at_bound"] == approx(1.6 / 1.12)
    assert reports("report", path, "--what-if", "DRAM=4x", "--kernel", "dense")[0]["change"] == run["change"]
    shown = call("report", path, "--what-if", "DRAM=4x").text
    assert shown.startswith(
        "With DRAM from 40.0 GB/s to 160 GB/s, the whole program gains between 1.14x and 1.43x"
    )
    assert "triad DRAM L3 800 ms 320 ms 2.50x" in shown


@pytest.mark.parametrize(
    "options",
    [
        ["compute=2x,DRAM=2x"],
        ["FP64=200 GFLOP/s", "--what-if", "dram = 80GB/s"],
        ["compute=2e11, DRAM=640Gb/s"],
        ["compute=9x,fp64=2X,DRAM=2\N{MULTIPLICATION SIGN}"],
    ],
)
def test_several_changes_at_once_as_factors_or_rates(options):
    (run,) = reports("report", runs.save(runs.make(TRIAD, DENSE), "run.json"), "--what-if", *options)
    assert [run["by_name"][name]["bound_seconds"] for name in ("triad", "dense")] == approx([0.4, 0.4])
    assert run["change"]["gain"] == approx(2)


def test_a_rate_for_compute_is_that_of_the_main_precision():
    single = replace(DENSE, flops={"fp32.256.fma": 80e9})
    found = kernels("report", runs.save(runs.make(single), "run.json"), "--what-if", "compute=800GFLOP/s")
    assert found["dense"]["bound_seconds"] == approx(0.1)


def test_what_if_on_a_gpu_whose_pipes_work_side_by_side():
    """FP32 needs 4 ms, FP64 3 ms, and the traffic next to nothing."""
    counts = {"ffma": 2e-3 * FP32_PER_S, "dfma": 1.5e-3 * FP64_PER_S, "l1": 1e3, "l2": 1e3, "dram": 1e3}
    call("import", written("page.csv", raw_page([launch("k", 8e-3, **counts)])), "-o", "run.json")
    (run,) = reports("report", "run.json", "--what-if", "fp32=2x")
    (kernel,) = run["kernels"]
    assert (kernel["limit"], kernel["limiting_pipe"]) == ("compute", "fp64")
    assert (kernel["bound_seconds"], kernel["no_overlap_seconds"]) == approx((3e-3, 3e-3), rel=1e-3)
    assert run["change"]["gain"] == approx(4 / 3, rel=1e-3)


def test_what_if_tells_of_traffic_that_was_not_measured():
    run = runs.make(TRIAD)
    run.measurements[:] = [row for row in run.measurements if ".L3" not in row.quantity]
    run.machines[0].levels.append(Level(level="L3"))
    assert (
        "Some L3 bytes are unknown" in call("report", runs.save(run, "run.json"), "--what-if", "DRAM=4x").text
    )


def test_a_run_with_no_rates_gains_only_at_its_bound():
    path = runs.save(runs.make(TRIAD, trace_problems=["timed out"]), "run.json")
    change = reports("report", path, "--what-if", "DRAM=0.5x")[0]["change"]
    assert (change["gain"], change["gain_at_bound"]) == (None, approx(0.5))


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("DRM=2x", "did you mean 'DRAM'"),
        ("L2=2x", "choose from compute, fp64, DRAM"),
        ("DRAM", "ROOF=VALUE"),
        ("DRAM=", "not a quantity"),
        ("DRAM=2", "write 2x for a factor"),
        ("DRAM=0x", "more than zero"),
        ("DRAM=-2x", "more than zero"),
        ("DRAM=1,5x", "ambiguous"),
        ("DRAM=2TFLOP/s", "not a unit"),
        ("DRAM=2x,dram=3x", "given twice"),
    ],
)
def test_a_mistaken_what_if_is_named(text, told):
    message = refusal(*TEXTBOOK, "--what-if", text)
    assert message.startswith("--what-if") and told in message


def test_what_if_needs_roofs():
    assert "--machine" in refusal(
        "report", runs.save(runs.make(TRIAD, machines=[]), "run.json"), "--what-if", "DRAM=2x"
    )


def test_a_gate_fails_on_any_listed_kernel_after_the_whole_report():
    fast = replace(TRIAD, name="fast", seconds=0.5)
    crowd = [replace(TRIAD, name=f"f{number}") for number in range(9)]
    path = runs.save(runs.make(*crowd, fast, Function("unseen", None, {"fp64.64.add": 1})), "run.json")
    failed = call("report", path, "--fail-on", "no-fma,Above-Roof")
    assert (failed.status, failed.err) == (1, "profroof: failed on above-roof, in fast\n")
    assert failed.out == call("report", path).out
    assert call("report", path, "--fail-on", "above-roof", "--kernel", "f1").status == 0
    assert call("report", path, "--fail-on", "too-short").status == 0
    assert call("report", path, "--fail-on", "too-short", "--kernel", "unseen", "--json").status == 1


def test_a_gate_that_could_never_fail_is_refused():
    path = runs.save(runs.make(TRIAD), "run.json")
    assert "did you mean 'above-roof'" in refusal("report", path, "--fail-on", "above_rof")
    assert "needs a model" in refusal("report", path, "--fail-on", "model-bytes-gap")
