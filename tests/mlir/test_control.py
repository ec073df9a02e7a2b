"""scf, calls, and the programs that break other systems."""

import itertools
import re

import numpy as np
import pytest

from benchmarks import tools

both_ways = pytest.mark.parametrize(
    "flags", [[], ["--copy-before-write"]], ids=["in place", "copy"]
)


def lists(arrays):
    return [array.tolist() for array in arrays]


def test_loops_and_branches(check, floats):
    def reference(x, n):
        sums = x.copy()
        sums[1:n:2] += 1
        grown = x
        while len(grown) < 10:
            grown = np.concatenate([grown, grown])
        return [sums, x[1:n:2].sum(), grown, {1: x, 5: -x}.get(n, x * x), 2 * x]

    text = """
      !V = tensor<?xf32>
      func.func @main(%x: !V, %n: index) -> (!V, f32, !V, !V, !V) {
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c2 = arith.constant 2 : index
        %c10 = arith.constant 10 : index
        %zero = arith.constant 0.0 : f32
        %one = arith.constant 1.0 : f32
        %r:2 = scf.for %i = %c1 to %n step %c2 iter_args(%v = %x, %sum = %zero) -> (!V, f32) {
          %e = tensor.extract %v[%i] : !V
          %more = arith.addf %e, %one : f32
          %w = tensor.insert %more into %v[%i] : !V
          %total = arith.addf %sum, %e : f32
          scf.yield %w, %total : !V, f32
        }
        %grown = scf.while (%v = %x) : (!V) -> !V {
          %length = tensor.dim %v, %c0 : !V
          %short = arith.cmpi ult, %length, %c10 : index
          scf.condition(%short) %v : !V
        } do {
        ^bb0(%v: !V):
          %w = tensor.concat dim(0) %v, %v : (!V, !V) -> !V
          scf.yield %w : !V
        }
        %chosen = scf.index_switch %n -> !V
        case 1 { scf.yield %x : !V }
        case 5 {
          %y = arith.negf %x : !V
          scf.yield %y : !V
        }
        default {
          %y = scf.execute_region -> !V {
            %z = arith.mulf %x, %x : !V
            scf.yield %z : !V
          }
          scf.yield %y : !V
        }
        %length = tensor.dim %x, %c0 : !V
        %tiled = scf.forall (%i) = (0) to (%length) step (4) shared_outs(%out = %x) -> !V {
          %size = affine.min affine_map<(i)[n] -> (4, n - i)>(%i)[%length]
          %tile = tensor.extract_slice %out[%i] [%size] [1] : !V to !V
          %twice = arith.addf %tile, %tile : !V
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %twice into %out[%i] [%size] [1] : !V into !V
          }
        }
        return %r#0, %r#1, %grown, %chosen, %tiled : !V, f32, !V, !V, !V
      }"""
    check(text, reference, (floats(7), 5), (floats(1), 1), (floats(13), 13))


def test_a_scalar_loop_is_bytecode(build, run_tool):
    call = build("""
      func.func @main(%start: i64) -> i32 {
        %c1 = arith.constant 1 : i64
        %c2 = arith.constant 2 : i64
        %c3 = arith.constant 3 : i64
        %none = arith.constant 0 : i32
        %step = arith.constant 1 : i32
        %r:2 = scf.while (%n = %start, %count = %none) : (i64, i32) -> (i64, i32) {
          %again = arith.cmpi ne, %n, %c1 : i64
          scf.condition(%again) %n, %count : i64, i32
        } do {
        ^bb0(%n: i64, %count: i32):
          %rest = arith.remui %n, %c2 : i64
          %odd = arith.cmpi eq, %rest, %c1 : i64
          %next = scf.if %odd -> i64 {
            %triple = arith.muli %n, %c3 : i64
            %up = arith.addi %triple, %c1 : i64
            scf.yield %up : i64
          } else {
            %down = arith.divui %n, %c2 : i64
            scf.yield %down : i64
          }
          %more = arith.addi %count, %step : i32
          scf.yield %next, %more : i64, i32
        }
        return %r#1 : i32
      }""")
    assert call(27) == [111]
    assert call(2**62) == [62]
    # The one dispatch stores the result.
    flags = [f"--module={call.module}", "--input=27", "--print_dispatches"]
    assert ": 1 dispatch," in run_tool("plait-run-module", *flags).stdout


def test_the_import_of_wide_scalars_can_be_read_back(build, save, compile_model):
    text = """
      func.func @main(%x: tensor<?xf32>, %i: index) -> f32 {
        %y = tensor.extract %x[%i] : tensor<?xf32>
        return %y : f32
      }"""
    assert build(compile_model(save(text), "--stop-after=import"))(np.float32([5, 7]), 1) == [7]


def test_declarations_are_imports_and_mutable_globals_are_state(build, run_tool):
    library = build("""
      func.func @scale(%x: tensor<?xi32>, %k: i32) -> tensor<?xi32> {
        %y = linalg.map ins(%x : tensor<?xi32>) outs(%x : tensor<?xi32>) (%e: i32, %out: i32) {
          %scaled = arith.muli %e, %k : i32
          linalg.yield %scaled : i32
        }
        return %y : tensor<?xi32>
      }""")
    user = build("""
      !V = tensor<?xi32>
      ml_program.global private mutable @count(2 : i32) : i32
      ml_program.global private mutable @seen(dense<[7, 8]> : tensor<2xi32>) : !V
      func.func private @scale(!V, i32) -> !V
      func.func @main(%x: !V) -> !V {
        %k = ml_program.global_load @count : i32
        %twice = arith.addi %k, %k : i32
        ml_program.global_store @count = %twice : i32
        %y = call @scale(%x, %k) : (!V, i32) -> !V
        %old = ml_program.global_load @seen : !V
        %all = tensor.concat dim(0) %old, %y : (!V, !V) -> !V
        ml_program.global_store @seen = %all : !V
        return %all : !V
      }""")
    modules = [f"--module={library.module}", f"--module={user.module}"]
    result = run_tool("plait-run-module", *modules, "--input=1xi32=1", "--then", "--input=2xi32=5")
    assert re.findall("=(.*)", result.stdout) == ["7 8 2", "7 8 2 20 20"]


def test_named_results_can_be_kept(build):
    text = """
      func.func @main(%x: tensor<f32>) -> tensor<f32> {
        %y = arith.negf %x {plait.name = "middle"} : tensor<f32>
        %z = arith.mulf %y, %y : tensor<f32>
        return %z : tensor<f32>
      }"""
    assert build(text, "--keep=middle")(np.float32(3)) == [9, -3]


@both_ways
def test_a_public_function_calls_another(build, flags):
    call = build(
        """
      func.func public @answer(%x: tensor<2xf64>) -> f64 {
        %c = arith.constant 4.2 : f64
        return %c : f64
      }
      func.func public @main(%x: tensor<2xf64>) -> f64 {
        %y = call @answer(%x) : (tensor<2xf64>) -> f64
        return %y : f64
      }""",
        *flags,
    )
    assert call([1.0, 2.0]) == call([1.0, 2.0], function="answer") == [4.2]


@both_ways
def test_a_product_into_an_argument_leaves_it_alone(build, kind, flags):
    call = build(
        """
      !M = tensor<2x2xf32>
      func.func @main(%a: !M, %b: !M, %c: !M) -> (!M, !M) {
        %y = linalg.matmul ins(%a, %b : !M, !M) outs(%c : !M) -> !M
        return %y, %c : !M, !M
      }""",
        f"--device={kind}",
        *flags,
    )
    results = call(*np.float32([[[1, 2], [3, 4]], np.eye(2), np.full((2, 2), 100)]))
    assert lists(results) == [[[101, 102], [103, 104]], [[100, 100], [100, 100]]]


@both_ways
def test_callees_update_only_their_own_value(build, kind, flags):
    call = build(
        """
      !V = tensor<?xi32>
      // a[i] += b[0], and then a[0] = b[i].
      func.func private @mix(%a: !V, %b: !V, %i: index) -> !V {
        %c0 = arith.constant 0 : index
        %x = tensor.extract %a[%i] : !V
        %y = tensor.extract %b[%c0] : !V
        %sum = arith.addi %x, %y : i32
        %first = tensor.insert %sum into %a[%i] : !V
        %z = tensor.extract %b[%i] : !V
        %second = tensor.insert %z into %first[%c0] : !V
        return %second : !V
      }
      // The sum of v, and of v with ever more of its elements below n zeroed.
      func.func private @clear(%v: !V, %n: index) -> !V {
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %zero = arith.constant 0 : i32
        %done = arith.cmpi eq, %n, %c0 : index
        %r = scf.if %done -> !V {
          scf.yield %v : !V
        } else {
          %i = arith.subi %n, %c1 : index
          %w = tensor.insert %zero into %v[%i] : !V
          %rest = func.call @clear(%w, %i) : (!V, index) -> !V
          %sum = arith.addi %v, %rest : !V
          scf.yield %sum : !V
        }
        return %r : !V
      }
      func.func @main(%x: !V, %n: index) -> (!V, !V, !V) {
        %v = arith.addi %x, %x : !V
        %mixed = call @mix(%v, %v, %n) : (!V, !V, index) -> !V
        %cleared = call @clear(%v, %n) : (!V, index) -> !V
        return %mixed, %cleared, %v : !V, !V, !V
      }""",
        f"--device={kind}",
        *flags,
    )
    assert lists(call(np.int32([1, 2, 3]), 2)) == [[6, 4, 8], [4, 4, 18], [2, 4, 6]]


@pytest.mark.parametrize("kinds", list(itertools.product(tools.KINDS, repeat=2)), ids="-".join)
def test_pins_cross_between_any_drivers(build, device_flags, kinds, tmp_path):
    first, second = device_flags(*kinds)
    call = build(
        """
      !V = tensor<4xf32>
      func.func @main(%x: !V {plait.device = "a"}) -> (!V {plait.device = 0}) {
        %k = arith.constant dense<[0.0, 1.0, 2.0, 3.0]> : !V
        %l = arith.constant dense<[4.0, 5.0, 6.0, 7.0]> : !V
        %y = arith.mulf %x, %k {plait.device = "a"} : !V
        %z = arith.mulf %y, %l {plait.device = "b"} : !V
        return %z : !V
      }""",
        first.replace("=", "=a=", 1),
        second.replace("=", "=b=", 1),
        f"--dump={tmp_path}",
    )
    assert lists(call(np.float32([10, 11, 12, 13]))) == [[0, 55, 144, 273]]
    placed = next(tmp_path.glob("*-place.pir")).read_text()
    assert re.findall(r"dispatch on (\d)", placed) == ["0", "1", "0"]


@pytest.mark.parametrize("count", [1, 3, 8])
def test_tiles_are_written_from_several_devices(build, device_flags, count):
    tiles = "".join(
        f"""
        %a{n} = tensor.extract_slice %x[{row}, 0] [64, 64] [1, 1] : !M to !T
        %b{n} = tensor.extract_slice %x[0, {column}] [64, 64] [1, 1] : !M to !T
        %p{n} = linalg.matmul {{plait.device = {n}}}
            ins(%a{n}, %b{n} : !T, !T) outs(%zeros : !T) -> !T
        %m{n + 1} = tensor.insert_slice %p{n} into %m{n}[{row}, {column}] [64, 64] [1, 1]
            {{plait.device = {n}}} : !T into !M"""
        for n, (row, column) in enumerate(itertools.product([0, 64], repeat=2))
    )
    text = f"""
      !M = tensor<128x128xf32>
      !T = tensor<64x64xf32>
      func.func @main(%x: !M) -> !M {{
        %zeros = arith.constant dense<0.0> : !T
        %m0 = tensor.empty() : !M
        {tiles}
        return %m4 : !M
      }}"""
    [result] = build(text, *device_flags(*["cpu"] * count))(np.ones((128, 128), np.float32))
    assert (result == 64).all()


def test_an_integer_that_a_loop_in_a_branch_uses_outlives_the_branch(build):
    call = build("""
      func.func @main(%p: i1, %n: i32, %k: i32) -> i32 {
        %r = scf.if %p -> i32 {
          %sum = scf.for %i = %k to %n step %k iter_args(%s = %n) -> i32 : i32 {
            %t = arith.addi %s, %k : i32
            scf.yield %t : i32
          }
          scf.yield %sum : i32
        } else {
          scf.yield %k : i32
        }
        %y = arith.addi %r, %k : i32
        return %y : i32
      }""")
    assert call(True, np.int32(7), np.int32(2)) == [15]
    assert call(False, np.int32(7), np.int32(2)) == [4]


def test_a_check_that_never_holds_fails_only_the_calls_that_reach_it(build, error_of):
    call = build("""
      func.func private @sixth(%x: tensor<3xi32>) -> i32 {
        %c5 = arith.constant 5 : index
        %e = tensor.extract %x[%c5] : tensor<3xi32>
        return %e : i32
      }
      func.func @main(%x: tensor<3xi32>, %p: i1, %n: i32) -> i32 {
        %zero = arith.constant 0 : i32
        %one = arith.constant 1 : i32
        %r = scf.if %p -> i32 {
          %e = func.call @sixth(%x) : (tensor<3xi32>) -> i32
          scf.yield %e : i32
        } else {
          scf.yield %one : i32
        }
        %y = scf.for %i = %zero to %n step %one iter_args(%s = %r) -> i32 : i32 {
          %q = arith.divsi %s, %zero : i32
          scf.yield %q : i32
        }
        return %y : i32
      }""")
    assert call(np.int32([1, 2, 3]), False, np.int32(0)) == [1]
    run = "plait-run-module", f"--module={call.module}", "--input=3xi32=1"
    message = error_of(*run, "--input=i1=1", "--input=0")
    assert "model.mlir:4:14: tensor.extract: index [5] is out of range" in message
    assert "model.mlir:17:16: arith.divsi" in error_of(*run, "--input=i1=0", "--input=1")


@pytest.mark.parametrize("extent", ["3", "0..4"])
def test_a_guarded_index_survives_narrower_dimensions(build, extent):
    text = """
      func.func @main(%x: tensor<?xf32>) -> f32 {
        %c0 = arith.constant 0 : index
        %c5 = arith.constant 5 : index
        %table = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
        %n = tensor.dim %x, %c0 : tensor<?xf32>
        %is_long = arith.cmpi ult, %c5, %n : index
        %y = scf.if %is_long -> f32 {
          %a = tensor.extract %x[%c5] : tensor<?xf32>
          %b = tensor.extract %table[%n] : tensor<2xf32>
          %sum = arith.addf %a, %b : f32
          scf.yield %sum : f32
        } else {
          %first = tensor.extract %x[%c0] : tensor<?xf32>
          scf.yield %first : f32
        }
        return %y : f32
      }"""
    assert build(text, f"--dim=arg0_0={extent}")(np.float32([7, 8, 9])) == [7]
