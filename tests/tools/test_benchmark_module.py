import json
import os

import pytest

from benchmarks import tools

TOOL = "plait-benchmark-module"
BRIEFLY = "--benchmark_min_time=3x"


def test_makes_up_inputs_and_says_which(run_tool, affine):
    result = run_tool(TOOL, affine, BRIEFLY, "--input=x=4x2xf32=1")
    assert "Chose --input=bias=4x2xf32=random:-1..1\n" in result.stderr
    assert "BM_main" in result.stdout


def test_reports_as_json(run_tool, affine, tmp_path):
    flags = ("--benchmark_format=json", f"--benchmark_out={tmp_path}/report.json")
    printed = run_tool(TOOL, affine, BRIEFLY, *flags).stdout
    for text in (printed, (tmp_path / "report.json").read_text()):
        (report,) = json.loads(text)["benchmarks"]
        assert (report["iterations"], report["time_unit"]) == (3, "ms")
        assert report["real_time"] > 0
        assert report["peak_memory"] > 2**20
        assert report["peak_memory"] < 2**26 or tools.build_setting("PLAIT_SANITIZER")


def test_does_not_time_a_wrong_answer(run_tool, affine):
    printed = run_tool(TOOL, affine, "--expected_output=sum=?x2xf32=99", status=1).stdout
    assert "[FAILED]" in printed
    assert "BM_main" not in printed


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--benchmark_repetition=2", 'did you mean "--benchmark_repetitions"?'),
        ("--benchmark_repetitions=0", "expected a count from 1 up"),
        ("--benchmark_min_time=soon", "expected a time such as"),
        ("--in_flight=0", "--in_flight: expected a count from 1 to 4096"),
        ("--benchmark_format=xml", "expected one of console, json, csv"),
        ("--benchmark_filter=other", "does not match BM_main"),
    ],
)
def test_a_bad_benchmark_flag_is_an_error(run_tool, affine, flag, message, tmp_path):
    result = run_tool(TOOL, affine, flag, f"--benchmark_out={tmp_path}/report.json", status=2)
    assert message in result.stderr
    assert not list(tmp_path.iterdir())


def test_the_report_says_what_was_measured(run_tool, affine, compile_model, affine_onnx):
    def context_of(module):
        flags = (BRIEFLY, "--dim=rows=5", "--benchmark_format=json")
        return json.loads(run_tool(TOOL, module, *flags).stdout)["context"]

    context = context_of(affine)
    assert context["inputs"] == "x=5x2xf32 bias=5x2xf32"
    assert context["outputs"] == "sum=5x2xf32 positive=5x2xf32"
    assert context["plait_version"] in run_tool(TOOL, "--version").stdout
    assert context["devices"].startswith("cpu:0")
    assert context["cores"].startswith(str(min(os.sched_getaffinity(0))))
    assert float(context["first_call_ms"]) > 0
    other = compile_model(affine_onnx, "--dim=rows=1..9")
    assert context["module_hash"] == context_of(affine)["module_hash"]
    assert context["module_hash"] != context_of(f"--module={other}")["module_hash"]


@pytest.mark.parametrize(("width", "calls"), [(1, 5), (4, 50), (8, 3)])
def test_requests_in_flight_give_throughput_and_percentiles(run_tool, affine, width, calls):
    flags = (f"--in_flight={width}", f"--benchmark_min_time={calls}x", "--benchmark_format=json")
    (report,) = json.loads(run_tool(TOOL, affine, *flags).stdout)["benchmarks"]
    assert (report["iterations"], report["in_flight"]) == (calls, width)
    assert report["calls_per_second"] == pytest.approx(1000 / report["real_time"])
    latencies = [report[f"{name}_ms"] for name in ("p50", "p90", "p99", "max")]
    assert latencies[0] > 0
    assert latencies == sorted(latencies)
    assert latencies[-1] <= report["real_time"] * calls * 1.001
