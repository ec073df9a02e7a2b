"""Devices, linking, host functions, parameters and state."""

import gc
import json
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import plait
import pytest
from numpy.testing import assert_array_equal


@pytest.fixture(scope="module")
def twice(compiled):
    return plait.load(compiled("twice"))


def test_a_module_describes_itself(affine, twice):
    assert str(affine.functions["main"]) == (
        "main(x: float32[rows, 2], bias: float32[2]) "
        "-> (sum: float32[rows, 2], total: float32[rows])"
    )
    assert twice.imports["square"].inputs[0].dtype == np.int64
    with pytest.raises(LookupError, match="no function 'other'; there are: main"):
        affine["other"]


def test_loading(compiled, tmp_path):
    contents = compiled("square").read_bytes()
    assert plait.load(contents)([3]) == 9
    with pytest.raises(plait.DataLossError):
        plait.load(contents[:1000])
    with pytest.raises(plait.Error, match="the module"):
        plait.load(b"")
    with pytest.raises(FileNotFoundError):
        plait.load(tmp_path / "absent.plait")


def test_devices_are_bound_by_spec(affine):
    assert "cpu" in [device.kind for device in plait.devices()]
    context = plait.Context(affine, device="cpu,threads=1,memory=private")
    assert context([[1, 2]], [3, 4]).total == 10
    assert "threads=1" in context.devices[0].spec
    assert context.peak_bytes[0] > 0
    with pytest.raises(plait.InvalidArgumentError, match="threads"):
        plait.Context(affine, device="cpu,threads=many")


def test_devices_are_given_as_they_are_for_compiling(affine):
    for device in None, "cpu", ["cpu"], {"device0": "cpu"}:
        assert plait.Context(affine, device=device).devices[0].kind == "cpu"
    for device in 0, [0], plait.devices()[0], "cpu\0,threads=1":
        with pytest.raises(TypeError, match="given by its spec"):
            plait.Context(affine, device=device)
        with pytest.raises(TypeError, match="given by its spec"):
            plait.compile(b"", device=device)


def test_slips_are_named(affine):
    with pytest.raises(TypeError, match=r"comes from plait\.compile or plait\.load"):
        plait.Module("model.plait")
    with pytest.raises(TypeError, match="a dict by name, not list"):
        plait.Context(affine, host_functions=[print])
    with pytest.raises(ValueError, match="there is no -1"):
        affine.context.tensor([1], -1)
    with pytest.raises(KeyError, match="no global 'a'; there are: none"):
        affine.context.state["a"]


def test_a_trace_has_the_calls_since_the_last(compiled, affine, tmp_path):
    context = plait.Context(plait.load(compiled("square")), trace=True)
    for calls in (3, 1):
        for _ in range(calls):
            context([2])
        context.write_trace(tmp_path / "trace.json")
        events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
        assert sum(event.get("cat") == "dispatch" for event in events) == calls
    with pytest.raises(ValueError, match="trace=True"):
        affine.context.write_trace(tmp_path / "trace.json")


def test_linked_modules(compiled, twice):
    context = plait.Context(twice, link=[plait.load(compiled("square"))])
    assert (context([3]), context["square"]([3])) == (81, 9)
    with pytest.raises(plait.NotFoundError, match='imports "square"'):
        twice([3])


def test_a_host_function_may_keep_its_inputs_and_call_other_contexts(compiled, twice):
    square, seen = plait.load(compiled("square")), []

    def record(x):
        seen.append(x)
        return square(x)[::-1]

    context = plait.Context(twice, host_functions={"square": record})
    assert_array_equal(context([1, 2]), [1, 16])
    assert_array_equal(context.main.submit([3]).result(), [81])
    assert [x.tolist() for x in seen] == [[1, 2], [4, 1], [3], [9]]


def test_a_host_functions_exception_reaches_the_caller(twice):
    def divide(x):
        return [100 // int(x[0])]

    context = plait.Context(twice, host_functions={"square": divide})
    with pytest.raises(ZeroDivisionError) as caught:
        context([0])
    assert caught.traceback[-1].name == "divide"
    assert isinstance(context.main.submit([0]).exception(), ZeroDivisionError)
    assert context([5]) == 5


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (None, "result 0: expected an array of int64, got NoneType"),
        (np.ones(1), "result 0: expected int64, got float64"),
        (3, "result 0: expected rank 1"),
        (([1], [1]), "expected 1 results, got 2"),
        ([1, 2, 3], "square"),
    ],
)
def test_a_host_functions_result_is_checked(twice, result, message):
    with pytest.raises(ValueError, match=message):
        plait.Context(twice, host_functions={"square": lambda x: result})([1])


def test_a_host_function_cannot_wait_for_itself(twice):
    context = plait.Context(twice, host_functions={"square": lambda x: context(x)})
    with pytest.raises(plait.UnsupportedError, match="its own context"):
        context([1])


def test_a_host_function_must_be_imported(twice):
    with pytest.raises(LookupError, match="nothing imports 'sqare'; the imports are: square"):
        plait.Context(twice, host_functions={"sqare": np.square})


def test_a_cycle_through_a_host_function_is_collected(twice):
    class Owner:
        def __init__(self):
            self.function = plait.Context(twice, host_functions={"square": self.square}).main

        def square(self, x):
            return x * x

    owner = Owner()
    assert owner.function([2]) == 16
    owner = weakref.ref(owner)
    gc.collect()
    assert owner() is None


def test_parameters_come_from_files_or_arrays(tmp_path):
    from safetensors.numpy import save_file

    module = plait.compile("""function main {
      %w = parameter f32[2] "w"
      %b = parameter ui8[1] "b" in "head"
      %y = compute f32[2] (i) %w[i] + f32(%b[0])
      return %y
    }""")
    assert {scope: info.name for scope, info in module.parameters} == {"": "w", "head": "b"}
    head = plait.Parameters({"b": np.uint8([10]), "unused": np.ones(3)}, scope="head")
    weights = {"w": np.float32([1, 2])}
    save_file(weights, tmp_path / "w.safetensors")
    for source in (weights, tmp_path / "w.safetensors"):
        assert_array_equal(plait.Context(module, parameters=[source, head])(), [11, 12])
    with pytest.raises(ValueError, match='"b"'):
        plait.Context(module, parameters=weights)


def test_state_is_kept_read_written_and_reset(compiled):
    module = plait.load(compiled("history"))
    first, second = plait.Context(module), plait.Context(module)
    assert (first(1), first(2), dict(first.state)) == (1, 12, {"digits": 12})
    second.state["digits"] = first.state["digits"]
    first.state.reset()
    assert (first(3), second(3)) == (3, 123)


def test_calls_that_use_state_keep_their_order(compiled):
    history = plait.load(compiled("history"))
    futures = [history.main.submit(digit) for digit in range(1, 9)]
    assert (history(9), futures[3].result()) == (123456789, 1234)


def test_a_refused_call_fails_its_future_and_leaves_the_state(compiled):
    history = plait.load(compiled("history"))
    assert isinstance(history.main.submit([1, 2]).exception(), plait.InvalidArgumentError)
    assert history(3) == 3


@pytest.mark.parametrize("shared", [True, False])
def test_eight_threads(compiled, shared):
    one = plait.load(compiled("square"))

    def work(thread):
        square = one if shared else plait.load(compiled("square"))
        for count in range(200):
            x = np.arange(count) + thread
            assert_array_equal(square(x) if count % 8 else square.main.submit(x).result(), x * x)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_modules_and_contexts_list_their_functions(compiled):
    square = plait.load(compiled("square"))
    context = plait.Context(plait.load(compiled("twice")), link=square)
    assert (list(square), list(context)) == (["square"], ["square", "main"])
    assert "main" in context
    assert "main" not in square


def test_errors_name_the_model_and_not_its_place_in_the_cache(programs, tmp_path):
    path = tmp_path / "square.pir"
    path.write_text(programs["square"])
    for _ in "compiled", "cached":
        with pytest.raises(plait.UnsupportedError, match=r"square\.pir: .* no code for vulkan"):
            plait.Context(plait.compile(path), device="vulkan")
