"""How the causes and gains hold on other people's programs.

    python benchmarks/outside.py FOLDER...

Each folder has its programs, built, and a `cases.toml`. A program prints the seconds of its kernel last.

    [s000]
    command = "./scalar s000 {calls}"
    calls = 100_000                       # for some 0.3 s
    kernel = "s000"                       # a pattern for its function; or else the longest one counts
    remedies = { flags = "./vectors s000 {calls}", strided-access = "./interchanged s000 {calls}" }
    healthy = false                       # or true, for one that should get no cause

A remedy goes by the code of its cause; `flags` is for any advice that names only flags, `fast-math` where
that is among them, and `directive` for advice to add `omp simd` as well. A first cause that has no remedy
here counts as wrong if a remedy other than `directive`, which is not legal for every loop, gains 1.3x; and is
else left out.
"""

import json
import re
import shlex
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

LEAST_GAIN, PROMISED_GAIN, FIT = 1.1, 1.3, 0.25
# A busy host leaves a core alone only for moments, so a native time is the least of many short runs.
TIMINGS, SHORTER, LEAST_CALLS = 30, 32, 3
ADVICE = {
    "fast-math": r"^Build with[^.]* -ffast-math|-ffast-math (may )?do that",
    "flags": r"^Build with",
    "directive": r"^Unless its arrays",
}


def output(command, folder):
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout


def native_seconds(case, folder):
    """For all its calls, from one short run. The program as it is goes by None."""
    calls = max(case["calls"] // SHORTER, min(case["calls"], LEAST_CALLS))
    return {
        code: float(output(shlex.split(each.format(calls=calls)), folder).split()[-1]) * case["calls"] / calls
        for code, each in ({None: case["command"]} | case.get("remedies", {})).items()
    }


def least_seconds(cases, folder):
    """The cases take turns, so that the runs of each are spread over minutes."""
    timed = {name: case for name, case in cases.items() if not case.get("healthy")}
    rounds = [{name: native_seconds(case, folder) for name, case in timed.items()} for _ in range(TIMINGS)]
    return {
        name: {code: min(each[name][code] for each in rounds) for code in rounds[0][name]} for name in timed
    }


def reported(case, folder):
    profroof, command = [sys.executable, "-m", "profroof"], shlex.split(case["command"].format(**case))
    with tempfile.TemporaryDirectory() as scratch:
        output([*profroof, "record", "-o", f"{scratch}/run.json", "--", *command], folder)
        return json.loads(output([*profroof, "report", "--json", f"{scratch}/run.json"], folder))["runs"][0]


def tallied(case, report, seconds):
    named = (each for each in report["kernels"][1:] if re.match(case.get("kernel", ""), each["name"]))
    kernel = max(named, key=lambda each: each["seconds"] or 0)
    first = next((each for each in kernel["findings"] if each["code"] == kernel["verdict"]), None)
    if case.get("healthy"):
        return Counter({"healthy": 1, "healthy with a cause": bool(first)}), first
    parts, model = kernel["time_parts"] or {}, kernel["estimated_seconds"] or 0
    own = kernel["seconds"] - parts.get("busy_host", 0)
    tally = Counter(
        {
            "kernels": 1,
            "with a verdict": kernel["verdict"] != "unknown",
            "explained within 25%": bool(model) and abs(parts.get("unexplained", 0)) <= FIT * own,
            "within 25% of the least time": abs(model / seconds[None] - 1) <= FIT,
        }
    )
    named = (name for name, pattern in ADVICE.items() if re.search(pattern, first["remedy"]))
    remedy = first and next(named, first["code"])
    if remedy is None or remedy not in seconds:
        least = min(each for code, each in seconds.items() if code != "directive")
        return tally + Counter({"judged": seconds[None] >= PROMISED_GAIN * least}), first
    real, gain = seconds[None] / seconds[remedy], first["gain"]
    tally.update({"judged": 1, "gained": real >= LEAST_GAIN})
    if gain:
        is_within = gain["low"] <= real <= gain["high"]
        tally.update({"promised": 1, "in the range": is_within, "in vain": real < LEAST_GAIN})
    return tally, first


def main():
    for folder in map(Path, sys.argv[1:]):
        cases = tomllib.loads((folder / "cases.toml").read_text())
        tally, times = Counter(), least_seconds(cases, folder)
        for name, case in cases.items():
            seconds = times.get(name, {})
            own, first = tallied(case, reported(case, folder), seconds)
            gains = " ".join(f"{code} {seconds[None] / each:.2f}x" for code, each in seconds.items() if code)
            gain = first and first["gain"]
            promise = f" {gain['low']:.1f}-{gain['high']:.1f}x" if gain else ""
            print(
                f"{name}: {first['code'] if first else 'no cause'}{promise}; {gains}; {', '.join(+own)}",
                flush=True,
            )
            tally += own
        print(f"{folder}: {', '.join(f'{count} {name}' for name, count in tally.items())}")


if __name__ == "__main__":
    main()
