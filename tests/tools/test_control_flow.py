"""What loops and calls cost, as a trace shows it."""

import collections
import json

import pytest

# Each trip adds the row before to its own, by way of a branch and a call. It reads a row before the
# update, and uses that after it.
ROW_UPDATES = """
function main {
  %x = input f32[n, 4]
  %none = compute f32[4] (j) 0.0
  call step(1, %x, %none) while 1 < n defines trips
  %y = result f32[n, 4]
  %total = result f32[4]
  return %y, %total
}
private function step {
  arguments row
  %x = input f32[n, 4]
  %total = input f32[4]
  %old = compute f32[4] (j) %x[row, j]
  call add_row(row, %x) if 0 < row else leave
  %y = result f32[n, 4]
  %sum = compute f32[4] (j) %total[j] + %old[j] + 0.0 * %y[0, j]
  return i64(row + 1 < n), row + 1, %y, %sum
}
private function add_row {
  symbol row in 1..
  arguments row
  %x = input f32[n, 4]
  %before = compute f32[4] (j) %x[row - 1, j]
  %updated = update %x parallel(j < 4) set [row, j] = %before[j] + current(row, j)
  return %updated
}
private function leave {
  arguments row
  %x = input f32[n, 4]
  return %x
}
"""


@pytest.fixture
def events_of(compile_model, run_tool, tmp_path):
    def run(rows, *flags, text=ROW_UPDATES):
        source, trace = tmp_path / "rows.pir", tmp_path / "trace.json"
        source.write_text(text)
        printed = run_tool(
            "plait-run-module",
            f"--module={compile_model(source, *flags)}",
            f"--input={rows}x4xf32=1",
            f"--output_max_element_count={4 * rows}",
            f"--trace={trace}",
        ).stdout
        assert f"[{rows} {rows} {rows} {rows}]\nresult[1]: 4xf32={rows - 1} " in printed
        events = json.loads(trace.read_text())["traceEvents"]
        return collections.Counter(
            e["name"] for e in events if e.get("cat") in ("dispatch", "transfer")
        )

    return run


@pytest.mark.parametrize("memory", ["shared", "private"])
def test_a_loop_of_updates_copies_its_tensor_once(events_of, memory):
    events = events_of(10_001, f"--device=cpu,memory={memory}")
    assert events["updated"] == 10_000
    assert events["x.copy"] == 1
    repeated = {name for name, count in events.items() if count > 1}
    assert repeated == {"old", "before", "updated", "sum"}


def test_a_view_from_before_an_update_costs_no_copy(events_of):
    in_line = ROW_UPDATES.replace(
        "call add_row(row, %x) if 0 < row else leave\n  %y = result f32[n, 4]",
        """%before = compute f32[4] (j) %x[max(row - 1, 0), j]
        %updated = update %x parallel(j < 4) set [row, j] = %before[j] + current(row, j)
        call leave(row, %updated)
        %y = result f32[n, 4]""",
    )
    assert events_of(50, text=in_line)["x.copy"] == 1


def test_a_weight_is_passed_without_a_copy(compile_model, run_tool, tmp_path, kind):
    source = tmp_path / "weight.pir"
    source.write_text(f"""
        function main {{
          %w = constant i32[2000] {list(range(2000))}
          call total(%w)
          %y = result i32[]
          return %y, %w }}
        private function total {{
          %x = input i32[n]
          %y = compute i32[] () sum(i < n) %x[i]
          return %y }}""")
    module = compile_model(source, f"--device={kind}")
    expected = ("--expected_output=1999000", "--expected_output=(ignored)")
    run_tool("plait-run-module", f"--module={module}", *expected)
    steps = run_tool("plait-dump-module", module, "--show=partitions").stdout
    assert steps.count(": execute") == 2  # The sum, and the copy that is returned.


def test_copy_before_write_copies_at_each_trip(events_of):
    assert events_of(11, "--copy-before-write")["x.copy"] > 10
