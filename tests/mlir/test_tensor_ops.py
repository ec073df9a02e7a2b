"""The tensor dialect, against NumPy."""

import numpy as np


def test_views(check, floats):
    def reference(x, n):
        padded = np.pad(x, ((1, n), (0, 2)))
        rows = np.arange(len(padded))[:, None].repeat(8, 1)
        inside = np.pad(np.ones_like(x), ((1, n), (0, 2))) == 1
        joined = np.concatenate([x, x, np.full((n, 6), x[n, 1])])
        return [
            x[n, 1:6:2],
            x[::-1, 2:4],
            x.reshape(-1),
            x.reshape(-1, 2, 3),
            x.reshape(6, -1),
            np.where(inside, padded, rows),
            joined,
            np.arange(len(x)) * 3 // 2,
        ]

    text = """
      func.func @main(%x: tensor<?x6xf32>, %n: index) -> (tensor<3xf32>, tensor<?x2xf32>,
          tensor<?xf32>, tensor<?x2x3xf32>, tensor<?x?xf32>, tensor<?x8xf32>, tensor<?x6xf32>,
          tensor<?xindex>) {
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c6 = arith.constant 6 : index
        %back = arith.constant -1 : index
        %rows = tensor.dim %x, %c0 : tensor<?x6xf32>
        %last = affine.apply affine_map<()[n] -> (n - 1)>()[%rows]
        %row = tensor.extract_slice %x[%n, 1] [1, 3] [1, 2] : tensor<?x6xf32> to tensor<3xf32>
        %flipped = tensor.extract_slice %x[%last, 2] [%rows, 2] [%back, 1]
            : tensor<?x6xf32> to tensor<?x2xf32>
        %flat = tensor.collapse_shape %x [[0, 1]] : tensor<?x6xf32> into tensor<?xf32>
        %cube = tensor.expand_shape %flat [[0, 1, 2]] output_shape [%rows, 2, 3]
            : tensor<?xf32> into tensor<?x2x3xf32>
        %shape = tensor.from_elements %c6, %rows : tensor<2xindex>
        %wide = tensor.reshape %x(%shape) : (tensor<?x6xf32>, tensor<2xindex>) -> tensor<?x?xf32>
        %padded = tensor.pad %x low[1, 0] high[%n, 2] {
        ^bb0(%i: index, %j: index):
          %k = arith.index_cast %i : index to i32
          %v = arith.sitofp %k : i32 to f32
          tensor.yield %v : f32
        } : tensor<?x6xf32> to tensor<?x8xf32>
        %e = tensor.extract %x[%n, %c1] : tensor<?x6xf32>
        %same = tensor.splat %e[%n] : tensor<?x6xf32>
        %joined = tensor.concat dim(0) %x, %x, %same
            : (tensor<?x6xf32>, tensor<?x6xf32>, tensor<?x6xf32>) -> tensor<?x6xf32>
        %made = tensor.generate %rows {
        ^bb0(%i: index):
          %v = affine.apply affine_map<(i) -> ((i * 3) floordiv 2)>(%i)
          tensor.yield %v : index
        } : tensor<?xindex>
        return %row, %flipped, %flat, %cube, %wide, %padded, %joined, %made : tensor<3xf32>,
            tensor<?x2xf32>, tensor<?xf32>, tensor<?x2x3xf32>, tensor<?x?xf32>, tensor<?x8xf32>,
            tensor<?x6xf32>, tensor<?xindex>
      }"""
    check(text, reference, (floats(5, 6), 3), (floats(1, 6), 0))


def test_writes_and_tuples(check, floats):
    def reference(x, part, rows, i):
        one, strided, scattered = x.copy(), x.copy(), x.copy()
        one[i, i] = 9
        strided[i, : 2 * len(part) : 2] = part
        scattered[rows[:, 0]] = 2 * x[rows[:, 0]]
        return [one, strided, x[rows[:, 0]], scattered, x]

    text = """
      !M = tensor<4x5xf32>
      !Rows = tensor<2x5xf32>
      func.func @main(%x: !M, %part: tensor<?xf32>, %rows: tensor<2x1xi32>, %i: index)
          -> (!M, !M, !Rows, !M, !M) {
        %c0 = arith.constant 0 : index
        %nine = arith.constant 9.0 : f32
        %n = tensor.dim %part, %c0 : tensor<?xf32>
        %one = tensor.insert %nine into %x[%i, %i] : !M
        %strided = tensor.insert_slice %part into %x[%i, 0] [1, %n] [1, 2] : tensor<?xf32> into !M
        %taken = tensor.gather %x[%rows] gather_dims([0]) : (!M, tensor<2x1xi32>) -> !Rows
        %twice = arith.addf %taken, %taken : !Rows
        %scattered = tensor.scatter %twice into %x[%rows] scatter_dims([0]) unique
            : (!Rows, !M, tensor<2x1xi32>) -> !M
        return %one, %strided, %taken, %scattered, %x : !M, !M, !Rows, !M, !M
      }"""
    rows = np.int32([[3], [1]])
    check(text, reference, (floats(4, 5), floats(3), rows, 2), (floats(4, 5), floats(0), rows, 0))
