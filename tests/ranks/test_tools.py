"""Under mpirun, the tools give what they give in one process."""

import json

import pytest

# Values cross between all four devices, and the results lie on three.
WEB = """
function main {
  %x = input f32[n]
  %w = constant f32[3] [2, 3, 5]
  %a = compute f32[n] (i) %x[i] * %w[0] on 1
  %b = compute f32[n] (i) %a[i] + %x[i] * %w[1] on 2
  %c = compute f32[n] (i) %b[i] - %a[i] on 0
  %d = compute f32[n] (i) %c[i] * %b[i] + %w[2] on 3
  %sum = compute f32[] () sum(i < n) %d[i] on 1
  return %d, %sum, %c, %x
}
"""

# Another rank than the first counts the trips, which use each of a call's tags several times.
LOOP = """
function main {
  %x = input f32[n]
  %count = compute i64[] () sum(i < n) i64(%x[i]) on 1
  read m = %count[]
  call trip(0, m, %x) while 0 < m defines trips
  %y = result f32[n]
  return %y
}

private function trip {
  arguments done, m
  %x = input f32[n]
  %a = compute f32[n] (i) %x[n - 1 - i] + 1.0 on 2
  %b = compute f32[n] (i) %x[i] - 2.0 on 0
  %y = compute f32[n] (i) max(%a[i], %b[i]) on 1
  return i64(done + 1 < m), done + 1, %y
}
"""

HISTORY = """
global count = constant i64[] [40]
global seen = zeros f32[0]

function main {
  %x = input f32[]
  %count = load count i64[]
  %next = compute i64[] () %count[] + 1 on 0
  store count = %next

  extend seen by 1
  %seen = load seen f32[n]
  %all = update %seen set [n - 1] = %x[] on 1
  store seen = %all
  %sum = compute f32[] () sum(i < n) %all[i] on 1
  return %next, %sum
}
"""

NOISE = """
function main {
  call "plait.draw"() defines seed, n
  %y = compute i64[] () seed + 100 * n on 1
  return %y
}
"""


def calls(*inputs):
    return [flag for value in inputs for flag in ("--then", f"--input={value}")][1:]


@pytest.fixture(scope="module")
def check_same(run_tool, mpirun):
    def check(ranks, module, *flags):
        flags = (f"--module={module}", *flags)
        alone = run_tool("plait-run-module", *flags).stdout
        assert "result[0]" in alone
        assert run_tool("plait-run-module", *flags, prefix=mpirun(ranks)).stdout == alone

    return check


@pytest.fixture(scope="module")
def web(compile_text):
    return compile_text(WEB, 4)


@pytest.mark.parametrize("ranks", [2, 4])
def test_values_of_any_size_cross_ranks(check_same, web, ranks):
    check_same(ranks, web, *calls("3xf32=1,2,3", "0xf32", "1xf32=7", "300001xf32=random"))


def test_each_rank_may_have_any_devices(check_same, compile_text, device_flags, kind):
    module = compile_text(WEB, 0, *device_flags(kind, "cpu", "cpu", kind))
    check_same(2, module, *calls("3xf32=1,2,3", "0xf32", "70001xf32=0.25"))


def test_all_ranks_follow_control_flow(check_same, compile_text):
    check_same(3, compile_text(LOOP, 3), *calls("3xf32=100,0,101", "2xf32=0", "0xf32"))


def test_state_stays_on_its_rank(check_same, compile_text, tmp_path):
    check_same(2, compile_text(HISTORY, 2), *calls(*range(1, 21)), f"--trace={tmp_path}/t.json")
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    moved = [event["args"] for event in events if event.get("cat") == "transfer"]
    assert {copy["bytes"] for copy in moved if copy["from"] != copy["to"]} <= {4, 8}


def test_all_ranks_draw_from_one_seed(check_same, compile_text):
    check_same(2, compile_text(NOISE, 2), f"--seed={2**40}", "--then", "--then")


def test_only_rank_0_reads_inputs_and_writes_outputs(run_tool, mpirun, web, tmp_path):
    first = ["--input=2xf32=1,2", f"--output=*{tmp_path}/y.npy"]
    other = ["--input=@absent.npy", "--output=*/absent/y.npy", "--trace=/absent/t.json"]
    tool = run_tool("plait-run-module", "--version").args[0]
    both = [f"--module={web}", *first, ":", "-n", "1", tool, f"--module={web}", *other]
    run_tool("plait-run-module", *both, prefix=mpirun(1))
    assert [path.name for path in tmp_path.iterdir()] == ["y.npy"]


def test_the_ranks_share_one_trace(run_tool, mpirun, web, tmp_path):
    flags = [f"--module={web}", "--input=1000xf32=1", f"--trace={tmp_path}/t.json", "--profile"]
    printed = run_tool("plait-run-module", *flags, prefix=mpirun(4)).stdout
    assert all(f"device{index}" in printed for index in range(4))
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    slices = {event["name"]: event for event in events if event.get("cat") == "dispatch"}
    assert [slices[name]["pid"] for name in ("a", "b", "c", "d", "sum")] == [2, 3, 1, 4, 2]
    starts = [slices[name]["ts"] for name in ("a", "b", "c", "d", "sum")]
    assert starts == sorted(starts)
    # An arrow leads from each value to its copy, and from there to its reader.
    heads = {(event["pid"], event["tid"] % 10000) for event in events if event["ph"] == "f"}
    assert heads >= {(pid, queue) for pid in range(1, 5) for queue in (0, 64)}


def test_more_calls_may_overlap_than_there_are_lanes(run_tool, mpirun, web):
    flags = ["--input=5xf32=1", "--in_flight=400", "--benchmark_min_time=1200x"]
    flags += [f"--module={web}", "--benchmark_format=json"]
    report = json.loads(run_tool("plait-benchmark-module", *flags, prefix=mpirun(2)).stdout)
    assert [run["iterations"] for run in report["benchmarks"]] == [1200]
