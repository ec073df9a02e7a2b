"""linalg's named and generic ops, against NumPy."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def test_named_ops_with_dynamic_extents(check, floats):
    def reference(a, b, c):
        product = c + a @ b
        powers = np.exp(product)
        return [product, a.T, product.sum(1)[:, None] + c, powers / powers.sum(1, keepdims=True)]

    text = """
      !M = tensor<?x?xf32>
      !V = tensor<?xf32>
      func.func @main(%a: !M, %b: !M, %c: !M) -> (!M, !M, !M, !M) {
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %zero = arith.constant 0.0 : f32
        %m = tensor.dim %a, %c0 : !M
        %k = tensor.dim %a, %c1 : !M
        %product = linalg.matmul ins(%a, %b : !M, !M) outs(%c : !M) -> !M
        %room = tensor.empty(%k, %m) : !M
        %turned = linalg.transpose ins(%a : !M) outs(%room : !M) permutation = [1, 0]
        %column = tensor.empty(%m) : !V
        %zeros = linalg.fill ins(%zero : f32) outs(%column : !V) -> !V
        %sums = linalg.reduce { arith.addf } ins(%product : !M) outs(%zeros : !V) dimensions = [1]
        %spread = linalg.broadcast ins(%sums : !V) outs(%c : !M) dimensions = [1]
        %added = linalg.map { arith.addf } ins(%spread, %c : !M, !M) outs(%c : !M)
        %soft = linalg.softmax dimension(1) ins(%product : !M) outs(%c : !M) -> !M
        return %product, %turned, %added, %soft : !M, !M, !M, !M
      }"""
    sizes = [(5, 3, 19), (1, 1, 1), (2, 0, 3), (0, 2, 3)]
    check(text, reference, *((floats(m, k), floats(k, n), floats(m, n)) for m, k, n in sizes))


def test_halves_are_summed_as_f32(check):
    text = """
      !A = tensor<9x4096xf16>
      !B = tensor<4096x17xf16>
      !C = tensor<9x17xf16>
      func.func @main(%a: !A, %b: !B) -> !C {
        %zeros = arith.constant dense<0.0> : !C
        %c = linalg.matmul ins(%a, %b : !A, !B) outs(%zeros : !C) -> !C
        return %c : !C
      }"""
    # A sum in f16 would stop growing at 2048.
    ones = np.ones((9, 4096), np.float16), np.ones((4096, 17), np.float16)
    check(text, lambda *_: [np.full((9, 17), 4096)], ones)


def test_windows_and_tiles(check, floats):
    def reference(x, w):
        windows = sliding_window_view(x, (3, 3), (2, 3))[:, :, ::2, ::2]
        y = np.einsum("nchwij,fcij->nfhw", windows, w)
        padded = np.pad(x, ((0, 0), (0, 0), (0, 0), (0, 1)), constant_values=-np.inf)
        return [y, windows.max((4, 5)), padded.reshape(1, 2, 7, 2, 4).transpose(0, 3, 1, 2, 4), x]

    text = """
      !X = tensor<1x2x7x7xf32>
      !W = tensor<4x2x3x3xf32>
      !Y = tensor<1x4x3x3xf32>
      !P = tensor<1x2x3x3xf32>
      !T = tensor<1x2x2x7x4xf32>
      func.func @main(%x: !X, %w: !W) -> (!Y, !P, !T, !X) {
        %zeros = arith.constant dense<0.0> : !Y
        %low = arith.constant 0xFF800000 : f32
        %y = linalg.conv_2d_nchw_fchw
            {dilations = dense<1> : vector<2xi64>, strides = dense<2> : vector<2xi64>}
            ins(%x, %w : !X, !W) outs(%zeros : !Y) -> !Y
        %lows = tensor.splat %low : !P
        %window = tensor.empty() : tensor<3x3xf32>
        %p = linalg.pooling_nchw_max {strides = dense<2> : vector<2xi64>}
            ins(%x, %window : !X, tensor<3x3xf32>) outs(%lows : !P) -> !P
        %room = tensor.empty() : !T
        %tiles = linalg.pack %x padding_value(%low : f32) outer_dims_perm = [0, 3, 1, 2]
            inner_dims_pos = [3] inner_tiles = [4] into %room : !X -> !T
        %back = linalg.unpack %tiles outer_dims_perm = [0, 3, 1, 2]
            inner_dims_pos = [3] inner_tiles = [4] into %x : !T -> !X
        return %y, %p, %tiles, %back : !Y, !P, !T, !X
      }"""
    check(text, reference, (floats(1, 2, 7, 7), floats(4, 2, 3, 3)))


def test_any_reduction(check, floats):
    def reference(x, y):
        horner = sum((x[:, k] / 2 ** (x.shape[1] - 1 - k) for k in range(x.shape[1])), np.zeros(3))
        peak = x.max(1, initial=-np.inf)
        where = x.argmax(1) if x.size else np.zeros(3)
        diagonals = [np.fliplr(y).diagonal(k).sum() for k in range(2, -3, -1)]
        return [peak, where, horner, np.fmax.reduce(y, 1), diagonals]

    text = """
      #all = affine_map<(i, k) -> (i, k)>
      #row = affine_map<(i, k) -> (i)>
      !X = tensor<3x?xf32>
      !Y = tensor<3x3xf32>
      !V = tensor<3xf32>
      !I = tensor<3xi64>
      func.func @main(%x: !X, %y: !Y) -> (!V, !I, !V, !V, tensor<5xf32>) {
        %lows = arith.constant dense<0xFF800000> : !V
        %nans = arith.constant dense<0x7FC00000> : !V
        %zeros = arith.constant dense<0.0> : !V
        %firsts = arith.constant dense<0> : !I
        %half = arith.constant 0.5 : f32
        %best:2 = linalg.generic
            {indexing_maps = [#all, #row, #row], iterator_types = ["parallel", "reduction"]}
            ins(%x : !X) outs(%lows, %firsts : !V, !I) {
        ^bb0(%in: f32, %peak: f32, %at: i64):
          %k = linalg.index 1 : index
          %here = arith.index_cast %k : index to i64
          %higher = arith.maximumf %in, %peak : f32
          %wins = arith.cmpf ogt, %in, %peak : f32
          %where = arith.select %wins, %here, %at : i64
          linalg.yield %higher, %where : f32, i64
        } -> (!V, !I)
        %horner = linalg.reduce ins(%x : !X) outs(%zeros : !V) dimensions = [1]
          (%in: f32, %so_far: f32) {
            %next = math.fma %so_far, %half, %in : f32
            linalg.yield %next : f32
          }
        %number = linalg.reduce { arith.maxnumf } ins(%y : !Y) outs(%nans : !V) dimensions = [1]
        %five = arith.constant dense<0.0> : tensor<5xf32>
        %diagonals = linalg.generic {indexing_maps = [#all, affine_map<(i, k) -> (i + k)>],
            iterator_types = ["reduction", "reduction"]} ins(%y : !Y) outs(%five : tensor<5xf32>) {
        ^bb0(%in: f32, %sum: f32):
          %next = arith.addf %in, %sum : f32
          linalg.yield %next : f32
        } -> tensor<5xf32>
        return %best#0, %best#1, %horner, %number, %diagonals : !V, !I, !V, !V, tensor<5xf32>
      }"""
    y = np.float32([[np.nan] * 3, [1, np.nan, 2], [3, 5, 4]])
    check(text, reference, (floats(3, 19), y), (floats(3, 4), floats(3, 3)), (floats(3, 0), y))


def test_bodies_may_look_up_branch_loop_and_call(check, floats):
    def reference(table, ids):
        rows = table[ids]
        return [np.where(rows < 0, rows**4, rows), rows.sum(1, keepdims=True)]

    text = """
      #id = affine_map<(i, j) -> (i)>
      #all = affine_map<(i, j) -> (i, j)>
      #kept = affine_map<(i, j) -> (i, 0)>
      !R = tensor<?x4xf32>
      !S = tensor<?x1xf32>
      func.func private @square(%x: f32) -> f32 {
        %y = arith.mulf %x, %x : f32
        return %y : f32
      }
      func.func @main(%table: tensor<10x4xf32>, %ids: tensor<?xi64>) -> (!R, !S) {
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c2 = arith.constant 2 : index
        %zero = arith.constant 0.0 : f32
        %n = tensor.dim %ids, %c0 : tensor<?xi64>
        %room = tensor.empty(%n) : !R
        %zeros = tensor.splat %zero[%n] : !S
        %r:2 = linalg.generic
            {indexing_maps = [#id, #all, #kept], iterator_types = ["parallel", "reduction"]}
            ins(%ids : tensor<?xi64>) outs(%room, %zeros : !R, !S) {
        ^bb0(%id: i64, %out: f32, %sum: f32):
          %i = arith.index_cast %id : i64 to index
          %j = linalg.index 1 : index
          %valid = arith.cmpi sge, %i, %c0 : index
          cf.assert %valid, "index must be larger or equal to 0"
          %x = tensor.extract %table[%i, %j] : tensor<10x4xf32>
          %negative = arith.cmpf olt, %x, %zero : f32
          %y = scf.if %negative -> f32 {
            %power = scf.for %k = %c0 to %c2 step %c1 iter_args(%p = %x) -> f32 {
              %q = func.call @square(%p) : (f32) -> f32
              scf.yield %q : f32
            }
            scf.yield %power : f32
          } else {
            scf.yield %x : f32
          }
          %next = arith.addf %sum, %x : f32
          linalg.yield %y, %next : f32, f32
        } -> (!R, !S)
        return %r#0, %r#1 : !R, !S
      }"""
    check(text, reference, (floats(10, 4), np.int64([9, 0, 3])), (floats(10, 4), np.int64([])))
