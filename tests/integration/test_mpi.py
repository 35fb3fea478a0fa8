"""Jobs under Debian's Open MPI, MPICH and Slurm."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import PROGRAMS, ROOT, codes, command, need_tool, needs_x86, perf_mock, report

from profroof.collectors.perf.recipes import ByteWay
from profroof.data.run import rank_file, rank_names

pytestmark = [pytest.mark.large, needs_x86]

MARKED = f"-O2 -g -DMARKED -I{ROOT / 'kernels_c' / 'include'}"
N, STEPS, HALO = 400_000, 20, 1000
SIZES = N, STEPS, HALO
FORMS = "outside", "inside"
RING = """
program ring
    use mpi
    integer :: rank, size, error
    real(8) :: x(100) = 1
    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    call MPI_Comm_size(MPI_COMM_WORLD, size, error)
    call MPI_Sendrecv_replace(x, 100, MPI_DOUBLE_PRECISION, mod(rank + 1, size), 0, MPI_ANY_SOURCE, 0, &
                              MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    call MPI_Finalize(error)
end
"""


@pytest.fixture(autouse=True)
def open_mpi_settings(monkeypatch):
    for name in ("ALLOW_RUN_AS_ROOT", "ALLOW_RUN_AS_ROOT_CONFIRM", "MCA_rmaps_base_oversubscribe"):
        monkeypatch.setenv(f"OMPI_{name}", "1")
    monkeypatch.setenv("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe")


class Mpi:
    def __init__(self, name, build):
        need_tool(f"mpirun.{name}")
        self.name, self.launcher = name, [f"mpirun.{name}"]
        self.build = lambda source, flags="-O2 -g": build(source, flags, f"mpicc.{name}")
        self.halo = self.build(PROGRAMS / "halo.c")

    def line(self, form, ranks, *program, options=(), name="run.json"):
        launcher, recorder = [*self.launcher, "-n", ranks], command("record", "-o", name, *options, "--")
        words = [*recorder, *launcher] if form == "outside" else [*launcher, *recorder]
        return list(map(str, [*words, *program]))

    def record(self, *words, status=0, text="", **options):
        line = self.line(*words, **options)
        done = subprocess.run(line, capture_output=True, text=True, input=text, timeout=900)
        assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stderr
        assert not list(Path().glob(".profroof-job-*"))
        return done


@pytest.fixture(params=["openmpi", "mpich"])
def mpi(request, build):
    return Mpi(request.param, build)


def assert_whole_halo(ranks, name="run.json"):
    run = report(name)
    triad, links = run["by_name"]["triad"], run["job"]["links"]
    assert (run["complete"], run["exit_status"], run["job"]["size"]) == (True, 0, ranks)
    assert (triad["flops"], triad["levels"]["L1"]["bytes"] // 1000) == (
        ranks * STEPS * 2 * N,
        pytest.approx(ranks * STEPS * 24 * N // 1000, abs=5),
    )
    assert "work-varies" not in codes(run) + codes(triad)
    assert sum(each["bytes"] for each in links) == (ranks > 1) * ranks * STEPS * 2 * 8 * HALO
    assert sum(each["messages"] for each in links) == (ranks > 1) * ranks * STEPS * 2
    assert all(each["roof"]["bytes_per_s"] > 0 for each in links)
    return run


@pytest.mark.parametrize("form", FORMS)
def test_intensity_does_not_fall_with_more_ranks(mpi, form):
    """The triad is six times the last cache, so each element moves 32 B."""
    for ranks in (1, 2):
        mpi.record(
            form,
            ranks,
            mpi.halo,
            *SIZES,
            name=f"{ranks}.json",
            options=["--cache", "L1=32KiB,L2=256KiB,L3=1536KiB"],
        )
        triad = assert_whole_halo(ranks, f"{ranks}.json")["by_name"]["triad"]
        assert triad["levels"]["DRAM"]["intensity"] == pytest.approx(2 / 32, rel=0.025)
    inside = ["1.rank0.json", "2.rank0.json", "2.rank1.json"]
    assert sorted(os.listdir()) == (inside if form == "inside" else ["1.json", "2.json"])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "exists" in mpi.record(form, 2, mpi.halo, *SIZES, name="2.json", status=2).stderr
    assert before == {path: path.read_bytes() for path in Path().iterdir()}


def test_four_ranks_exchange_their_halos(mpi, monkeypatch):
    monkeypatch.setenv("ECHO", "1")
    done = mpi.record("outside", 4, mpi.halo, *SIZES, text=" and input\n", options=["--repeat", 2])
    assert done.stdout == "4 ranks and input\n\n"
    assert done.stderr.count("profroof: saved") == 1
    run = assert_whole_halo(4)
    assert not any("libmpi" in (kernel["object_file"] or "") for kernel in run["kernels"])
    assert "another recording" not in str(run["findings"])
    assert report("run.json", "--by", "loop", "--kernel", "triad")["kernels"][1]["flops"] == 4 * STEPS * 2 * N


def test_two_ranks_overflow_the_cache_that_holds_one(mpi):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("ranks that take turns on one CPU have its cache to themselves")
    traffic = []
    for ranks in (1, 2):
        options = ["--cache", "L1=32KiB,L2=256KiB,L3=12MiB", "--once", "--force"]
        mpi.record("inside", ranks, mpi.halo, *SIZES, options=options)
        traffic.append(
            report("run.json")["by_name"]["triad"]["levels"]["DRAM"]["bytes"] / (ranks * STEPS * N)
        )
    # Pages fall on the sets unevenly, so a few overflow even with one rank.
    assert traffic == pytest.approx([0, 32], abs=3.2)


def test_the_wait_for_a_slow_rank_is_time_in_mpi(mpi, monkeypatch):
    monkeypatch.setenv("UNEVEN", "1")
    mpi.record("outside", 2, mpi.halo, N, 800, HALO)
    run = report("run.json")
    busy, idle = run["job"]["ranks"]
    assert (busy["flops"], idle["flops"]) == pytest.approx((6400 * N, 1600 * N), rel=1e-4)
    assert idle["mpi_seconds"] > busy["mpi_seconds"]
    assert run["by_name"]["triad"]["ranks"]["slowest"] == 0


def test_each_way_of_sending_is_counted(mpi):
    mpi.record("outside", 3, mpi.build(PROGRAMS / "sends.c"), options=["--once"])
    job = report("run.json")["job"]
    integers = {
        "Sendrecv_replace": 3 * 30,
        "Startall": 3 * 5 * 11,
        "Bcast": 13,
        "Reduce": 2 * 17,
        "Put": 3 * 37,
    }
    integers |= {"Allreduce": 3 * 19, "Allgather": 3 * 23, "Alltoall": 6 * 29, "Scatterv": 2 + 3}
    integers["Neighbor_alltoall"] = 4 * 31
    assert {call["name"][4:]: call["bytes"] / 4 for call in job["calls"] if call["bytes"]} == integers
    assert job["mpi_seconds"] is None


def test_fortrans_calls_are_counted(mpi, build):
    mpi.record("outside", 2, build(RING, "-O2", f"mpif90.{mpi.name}", ".f90"), options=["--once"])
    assert report("run.json")["job"]["links"][0]["bytes"] == 2 * 800


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("death", "status"), [(signal.SIGSEGV, 139), (signal.SIGKILL, 137), (0, 7), (-1, 6)])
def test_a_rank_that_dies_leaves_the_others_data(mpi, form, death, status):
    mpi.record(form, 3, mpi.halo, *SIZES, 1, int(death), status=status)
    run = report("run.json")
    assert (run["complete"], run["exit_status"], len(run["job"]["ranks"])) == (False, status, 3)
    assert run["findings"][0]["message"].startswith("The recording is incomplete: on rank 1, the program")
    assert run["job"]["ranks"][0]["sent"]["shared-memory"]["bytes"] >= (STEPS - 1) * 2 * 8 * HALO
    triad = run["by_name"]["triad"]
    assert triad["seconds"] > 0
    if death != signal.SIGKILL:
        assert (triad["flops"], triad["flops_per_s"]) == (3 * STEPS * 2 * N, None)


def test_a_killed_job_keeps_the_passes_that_were_over(mpi):
    """The second pass kills one rank's recorder, which is its supervisor's parent."""
    script = f"""
        if [ -e run.rank1.json ] && [ "$PMI_RANK$OMPI_COMM_WORLD_RANK" = 1 ]; then
            kill -9 $(awk '/^PPid/ {{ print $2 }}' /proc/$PPID/status)
        fi
        exec {mpi.halo} {N} {STEPS} {HALO}"""
    subprocess.run(
        mpi.line("inside", 2, "sh", "-c", script, options=["--rerun"]), capture_output=True, timeout=900
    )
    run = report("run.json")
    assert (run["complete"], run["job"]["links"][0]["bytes"]) == (False, 2 * STEPS * 2 * 8 * HALO)


def test_ctrl_c_and_a_timeout_keep_what_was_measured(mpi):
    endless = "sh", "-c", f"touch started; exec {mpi.halo} {N} 1000000000 {HALO}"
    with subprocess.Popen(mpi.line("outside", 2, *endless), start_new_session=True) as process:
        while not Path("started").exists():
            assert process.poll() is None
            time.sleep(0.1)
        os.killpg(process.pid, signal.SIGINT)
    mpi.record("inside", 2, *endless, options=["--timeout", 1], name="late.json", status=124)
    assert process.returncode == 130
    assert "SIGINT" in report("run.json")["findings"][0]["message"]
    assert "timed out" in report("late.json")["findings"][0]["message"]


@pytest.mark.parametrize("form", FORMS)
def test_each_rank_stops_after_its_visits(mpi, form, monkeypatch):
    if form == "inside":
        monkeypatch.setenv("OMPI_MCA_orte_allowed_exit_without_sync", "1")
    marked = mpi.build(PROGRAMS / "halo.c", MARKED)
    mpi.record(form, 2, marked, N, 10**9, HALO, options=["--region", "step", "--stop-after", 5])
    run = report("run.json")
    step = run["by_name"]["step"]
    assert (run["complete"], step["calls"], step["flops"]) == (True, 2 * 5, 2 * 5 * 2 * N)
    # It holds the exchange, and none of MPI's polling.
    assert step["levels"]["L1"]["bytes"] == pytest.approx(2 * 5 * 24 * N, rel=0.02)
    assert "work-varies" not in codes(step)


def test_a_launcher_that_starts_a_program_once_is_run_for_each_pass(build):
    mpi = Mpi("mpich", build)
    mpi.launcher.append("-pmi-port")
    refusal = mpi.record("inside", 2, mpi.halo, *SIZES, status=2, options=["--rerun"])
    assert (refusal.stdout, refusal.stderr.count("Put `profroof record` before the launcher")) == ("", 1)
    assert mpi.record("outside", 2, mpi.halo, *SIZES, options=["--repeat", 2]).stdout == "2 ranks\n"
    assert_whole_halo(2)
    loop = report("run.json", "--by", "loop", "--kernel", "triad")["kernels"][1]
    assert (loop["flops"], loop["seconds"] > 0) == (2 * STEPS * 2 * N, True)


@pytest.mark.parametrize("form", FORMS)
def test_a_checkpoint_advances_one_step(mpi, form):
    script = f'echo step >> "steps$PMI_RANK$OMPI_COMM_WORLD_RANK"; exec {mpi.halo} {N} {STEPS} {HALO}'
    mpi.record(form, 2, "sh", "-c", script)
    assert [Path(f"steps{rank}").read_text() for rank in range(2)] == ["step\n"] * 2
    run = assert_whole_halo(2)
    assert run["by_name"]["triad"]["seconds"] > 0
    assert all(0 < rank["mpi_seconds"] < rank["seconds"] for rank in run["job"]["ranks"])


def test_a_launcher_that_starts_a_program_once_needs_no_more_for_one_run(build):
    mpi = Mpi("mpich", build)
    mpi.launcher.append("-pmi-port")
    assert mpi.record("outside", 2, mpi.halo, *SIZES).stdout == "2 ranks\n"
    assert_whole_halo(2)


def test_a_sanitizer_build_runs_with_the_library_that_watches_its_calls(build, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")
    mpi = Mpi("mpich", build)
    checked = mpi.build(PROGRAMS / "halo.c", "-O1 -fsanitize=address")
    assert mpi.record("outside", 2, checked, 1000, 2, 10).stdout == "2 ranks\n"


def test_ranks_on_two_nodes_send_over_the_network(build):
    """The nodes are this computer, under two names."""
    mpi = Mpi("mpich", build)
    if subprocess.run(["unshare", "--uts", "true"], capture_output=True).returncode:
        pytest.skip("this user may not give a process another host name")
    rename = "unshare", "--uts", "sh", "-c", 'hostname node$((PMI_RANK / 2)); exec "$@"', "sh"
    line = [*mpi.launcher, "-n", 4, *rename, *command("record", "-o", "run.json", mpi.halo, *SIZES)]
    subprocess.run(list(map(str, line)), check=True, timeout=900, stdin=subprocess.DEVNULL)
    job = assert_whole_halo(4)["job"]
    half = 4 * STEPS * 8 * HALO
    assert (job["nodes"], {each["name"]: each["bytes"] for each in job["links"]}) == (
        2,
        {"shared-memory": half, "network": half},
    )
    files = map(rank_file.load, rank_names.paths_of(Path("run.json")))
    assert [bool(each.run.machines) for each in files] == [True, False, True, False]


@pytest.mark.parametrize("form", FORMS)
def test_socket_counters_count_once(mpi, form, build, tmp_path, monkeypatch):
    """Each page fault on the computer stands for 64 B at each of two controllers."""
    perf_mock.Computer(tmp_path, monkeypatch).add_pmu("cpu").add_controllers()
    perf_mock.trust_the_mock(controllers=ByteWay(read={"channel_faults": 64}))
    pages = build(perf_mock.PAGES, perf_mock.PAGES_FLAGS)
    mpi.record(form, 2, pages, 100_000, options=["--collector", "perf", "--once"])
    run = report("run.json")
    program = run["by_name"]["(whole program)"]
    assert program["flops"] == pytest.approx(2 * 400_000 * 5, rel=0.01)
    if "could not tell" in str(run["notes"]):
        pytest.skip("the rest of this computer is too busy")
    assert program["levels"]["DRAM"]["bytes"] == pytest.approx(2 * 400_000 * 128, rel=0.35)


@pytest.mark.parametrize(
    ("name", "plugin", "form"), [("mpich", "pmi2", "inside"), ("openmpi", "pmix", "outside")]
)
def test_a_job_under_slurm(name, plugin, form, build):
    if os.geteuid():
        pytest.skip("Slurm's daemons need root")
    need_tool("sbatch")
    mpi = Mpi(name, build)
    mpi.launcher = ["srun", f"--mpi={plugin}"]
    Path("job.sh").write_text(f"#!/bin/sh\n{' '.join(mpi.line(form, 2, mpi.halo, *SIZES))}\n")
    done = subprocess.run([ROOT / "tests" / "with-slurm", "sbatch", "--wait", "-n2", "job.sh"], timeout=900)
    assert done.returncode == 0, Path("slurm-1.out").read_text()
    assert_whole_halo(2)
