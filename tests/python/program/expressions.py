"""NumPy expressions, one a line or several apart by "; ", and the arrays that they use.

n is the extent that may be dynamic. `pp` is plait.program, which is plain NumPy outside a trace.
"""

import numpy as np

SPECS = {
    "x": (("n", 4), np.float32),
    "y": (("n", 4), np.float32),
    "v": (("n",), np.float32),
    "w": ((4, 3), np.float32),
    "t": ((2, "n", 4), np.float32),
    "d": (("n", 4), np.float64),
    "h": (("n", 4), np.float16),
    "i": (("n", 4), np.int32),
    "k": ((3,), np.int64),
    "u": (("n", 4), np.uint8),
    "q": (("n", 4), np.uint64),
    "b": (("n", 4), np.bool_),
    "s": ((), np.float32),
    "j": ((), np.int64),
    "e": ((12,), np.float32),
}

CONSTANTS = {
    "C": np.linspace(-2, 2, 80, dtype=np.float32).reshape(4, 20),
    "K": np.array([[0, -1], [2, 1]]),
    "M": np.array([True, False, True, True]),
}


def arrays(n, seed=0):
    random = np.random.default_rng(seed)
    made = {}
    for name, (shape, dtype) in SPECS.items():
        shape = [n if extent == "n" else extent for extent in shape]
        kind = np.dtype(dtype).kind
        if kind == "f":
            values = random.normal(0, 2, shape)
        else:
            values = random.integers(*{"i": (-9, 10), "u": (0, 256), "b": (0, 2)}[kind], shape)
        made[name] = np.asarray(values).astype(dtype)
    made["q"][:, 0] += np.uint64(2**63)
    made["k"], made["j"] = np.array([3, -4, 3]), np.array(1)
    made["e"] = np.float32([0, -0.0, 1, -1, 0.1, -2.5, 8, 1000, np.inf, -np.inf, np.nan, 1e-3])
    return made


def listed(text):
    return [each for line in text.strip().splitlines() for each in line.strip().split("; ")]


_UNARY = """negative positive conjugate absolute fabs sign signbit square reciprocal sqrt cbrt floor
ceil rint trunc exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh
arcsinh arccosh arctanh deg2rad radians rad2deg degrees isnan isinf isfinite logical_not"""
_BINARY = """add subtract multiply divide floor_divide remainder fmod power float_power copysign
heaviside hypot maximum minimum fmax fmin logaddexp arctan2 logical_and logical_or logical_xor equal
not_equal less less_equal greater greater_equal divmod"""

UFUNCS = [f"np.{name}(e)" for name in _UNARY.split()]
UFUNCS += [f"np.{name}(e[:, None], e)" for name in _BINARY.split()]

ARITHMETIC = listed("""
    x + y; x * 2; 2.5 / x; x - d; i + 1; i / 2; i * 0.5; i + x; u + 1; u - u[:, :1]; u * i; -u; +x
    h * h + 1; h + x; np.exp(h); np.sqrt(u); np.sqrt(abs(i)); x * np.float64(2); i + np.int8(1)
    b + b; b * b; b + 1; b & ~b[::-1]; b | (x > 0); b ^ True; b * x; abs(b); np.maximum(b, ~b)
    i // 3; i % -3; i // i[::-1]; i % i[::-1]; u // 7; u % u[::-1]; np.fmod(i, 4); divmod(i, 4)
    x // 0.3; x % 0.3; d % 0.1; d // 0.1; d * 1e11 % 0.7; np.floor(i); np.sign(i); np.sign(u); i**2
    i**13; i ** abs(i); u**u; 2**u; x**2; x**3; abs(x) ** 0.5; x**-1; 2.0**x; abs(d) ** d; i << 2
    i >> 1; i << i; i >> i; u >> 9; 1 << u; i & 6; i | u; i ^ -1; ~i; ~u; np.invert(i)
    np.bitwise_and(i, 3); np.bitwise_or(i, 3); np.bitwise_xor(i, 3); np.left_shift(u, 1)
    np.right_shift(q, 60); x < y; x >= 0.5; i == 3; u > -1; u != 300; u < 100; q > i; i <= q; 2 < i
    b < b[::-1]; x == d; q + 1; q + 2**63; q > 2**70; np.add(1, 2.0) * x; np.add(i, u, dtype=float)
    x.astype(int); i.astype(np.uint8); d.astype(np.float16); x.astype(bool); b.astype(np.float32)
    np.astype(u, np.int8); x.view(np.int32); np.copy(x); x + [1, 2, 3, 4]; v[:, None] * C[0]
    np.where(b, x, 0); np.where(i, 1, 2.0); np.where(M, u, i); np.select([b, x > 0], [x, 2], -1)
    np.clip(x, -1, 1); x.clip(min=y); np.clip(u, -5, 300); np.clip(i, 0.5, None); np.clip(i, 3, 1)
    np.round(x); np.around(d, 1); (i * 7).round(-1); np.nan_to_num(e); np.nan_to_num(e, nan=2)
    np.isclose(x, x + 1e-6); np.isclose(e, e, equal_nan=True); np.allclose(x, y); pp.erf(x)
    np.subtract.outer(v, k); np.log2(2.0**i); np.log10(10.0**i); np.sin(d); np.log1p(abs(d) / 1e9)
    x / x.shape[0]; x * x.shape[0] ** 0.5; i * (x.size - 1); x.shape[0] // 2 + u; s * (len(w) / 2)
    np.sqrt(x.shape[0]) * x; (x.shape[0] > 2) & b; x.astype(np.result_type(i, 1.0, x))
    s * (np.size(x) + np.ndim(x) + np.shape(x)[0]); x.reshape(np.prod(x.shape))
""")

REDUCTIONS = listed("""
    np.sum(x); t.sum((0, 2)); t.sum(-2, keepdims=True); u.sum(0); b.sum(); h.sum(1); x.sum(())
    i.sum(1, np.int8); np.sum(x, where=b, initial=2); np.prod(x, 1); i.prod(1); s.sum()
    b.sum(0, bool); np.max(x); np.amax(t, 1); np.min(i, 0); np.amin(b, 1); e.max()
    x.max(0, initial=0.5); np.min(x, 1, where=b, initial=9); np.any(b, 0); np.all(i)
    b.all(1, keepdims=True); np.ptp(x, 1); np.argmax(x); np.argmin(i, 1); t.argmax(1, keepdims=True)
    e.argmin(); b.argmax(1); h.argmax(0); np.mean(x, 0); i.mean(); h.mean(1); np.var(x, 1)
    t.var((0, 2), ddof=1); np.std(i, 0); b.mean(1); np.average(x, 1, weights=[1, 2, 3, 4])
    np.average(i); np.count_nonzero(i, 0); np.median(x, 1); np.cumsum(x); t.cumsum(1); b.cumsum(0)
    np.cumprod(i, 1); np.maximum.accumulate(x); np.median(e); np.add.reduce(x)
    np.maximum.reduce(x, 1); np.logical_or.reduce(b); np.linalg.norm(x); np.linalg.norm(x, 1, 1)
    np.linalg.norm(i, np.inf, -1, True); np.linalg.norm(w[0], 3); np.sort(x); np.sort(t, 1)
    np.sort(e); np.argsort(i, 0, stable=True); np.sort(b, None); np.sort(h)
    np.argsort(q, None, kind="stable"); np.nonzero(b); np.flatnonzero(i > 2); np.where(v > 0)
""")

PRODUCTS = listed("""
    x @ w; x @ C; x.T @ y; t @ w; v @ x; x @ w[:, 0]; v @ v; t.mT @ t; i @ w; i.T @ i; b.T @ b
    u @ u.T; h.T @ h; C.T @ t.mT; np.matmul(t[:, None], [w, w, w]); np.dot(t, w); np.dot(x, t.mT)
    x.dot(2); np.inner(x, y); np.vdot(x, y); np.outer(v, w); np.vecdot(t, x); np.tensordot(t, x)
    np.trace(w, 1); np.tensordot(t, t, ([0, 2], [0, 2])); np.einsum("ij,jk", x, w)
    np.einsum("ii", w[:3]); np.einsum("bnd,bmd->bnm", t, t); np.einsum("...d,de->...e", t, w)
    np.einsum("ij->j", i); np.einsum("ij,kl,jk->il", x, w.T, w); np.einsum("ii->i", w[1:])
    np.einsum("i,->i", v, s)
""")

SHAPES = listed("""
    x.reshape(-1); x.reshape(-1, 2, 2); np.reshape(t, (x.shape[0], 8)); x.reshape(2, -1); t.ravel()
    np.ravel(s); x.T.flatten(); x.reshape(8, -1); t.transpose(1, 2, 0); np.transpose(t); s.T
    np.swapaxes(t, 0, -1); np.moveaxis(t, (0, 1), (2, 0)); np.matrix_transpose(t)
    x[:, :1].squeeze(1); np.squeeze(w[None, :, None]); np.expand_dims(x, (0, -1)); np.atleast_1d(s)
    np.atleast_2d(v, s); np.broadcast_to(v[:, None], t.shape); np.broadcast_arrays(s, x)
    np.meshgrid(v, k); x[:1] + x; np.flip(t); np.flipud(x); np.fliplr(x); np.roll(x, 3)
    np.roll(t, (1, -7), (1, 2)); np.roll(v, j); np.tile(v, 2); np.tile(x, (2, 1, 3))
    np.repeat(x, 2); x.repeat(3, 0); np.repeat(x, [1, 0, 2, 1], 1); np.pad(x, 1)
    np.pad(i, ((2, 0), (1, 3)), constant_values=((7, 8), (5, 6))); np.pad(b, (0, 1))
    np.pad(x, (2, 9), "edge"); np.pad(x, 7, "wrap"); np.pad(x, (7, 2), "reflect"); np.pad(v, {0: 1})
    np.pad(x, 9, "symmetric"); np.pad(v, (0, v.shape[0]), constant_values=s)
    np.diagonal(t, 1, 1, 2); np.diag(v, -1); np.diag(x, -2); np.triu(t); np.tril(x, 1)
    np.triu(v, j); np.triu(b, -1); np.lib.stride_tricks.sliding_window_view(x, (2, 2))
    np.concatenate([x, i, C.T]); np.append(v, 1); np.concatenate([x, x[:, :0], y], 1)
    np.concatenate([x, w], None); np.stack([x, y], -1); np.vstack([x, w.T[0]]); np.hstack([v, s])
    np.column_stack([v, x]); np.stack([s + n for n in range(40)]); np.split(x, 2, 1)
    np.split(x, [1, 3]); np.split(t, 2, 1); np.array_split(x, 3); np.hsplit(x, 4); np.vsplit(w, 2)
    np.unstack(t); np.diff(x, axis=0); np.diff(i, 2, prepend=0); np.diff(b); pp.zeros(x.shape)
    pp.ones((2, v.size), int); pp.full((v.size, 2), s); pp.eye(v.size, 3, 1)
    pp.tri(v.size, dtype=bool); pp.arange(v.size); pp.arange(v.size, -3, -2, np.float32)
    pp.arange(j + 2); pp.arange(0, 1, 0.25); pp.linspace(0, 1, v.size); pp.linspace(s, 3, 4, False)
    np.zeros_like(u); np.ones_like(x, bool); np.full_like(i, 2.7); np.empty_like(x[:0])
    pp.asarray([[s, 1], [2, s]]); pp.asarray(j, float); np.zeros(3, like=x)
    np.broadcast_to(C[0], (3, 20))
""")

INDEXING = listed("""
    x[0]; x[-1, 2]; x[2]; x[1:]; x[:-1] - x[1:]; x[::-1]; x[::2, 1::2]; x[-2:]; x[3:0:-2]; x[-9:9]
    x[-1:-9:-3]; x[4:2]; t[..., 0]; t[None, 1, ..., None]; s[()]; x[x.shape[0] // 2 :]
    x[v.size - 1]; x[j]; x[:j]; x[j : j + 2]; x[-j:]; x[:, k]; x[:, K]; x[[0, -1]]; x[0, k]
    x[[0], k]; t[1, :, k]; t[[0, 1], :, [3, 2]]; t[:, 0, K]; t[K[:1] * 0, ..., None, k[:, None]]
    w[u % 4]; x[:, []]; pp.asarray(C)[k]; x[b]; x[s > 0]; x[False, 0]; x[:, M]; x[v > 0]; t[:, b]
    t[0, v > 0, 1:]; x[pp.arange(v.size), i[:, 0] % 4]; np.take(x, k, 1); x.take([0, 3])
    np.take(v, i, mode="wrap"); np.take(w, i, 0, mode="clip")
    np.take_along_axis(x, np.argsort(y, 1), 1); np.take_along_axis(x, K[:1], 1); [*w][1]
    pp.at(x)[0].set(1); pp.at(x)[1:, ::-2].set(y[1:, :2]); pp.at(x)[:, k].set(w[0])
    pp.at(i)[j].add(2); pp.at(x)[:, k].add(w[0]); pp.at(x)[b].set(0); pp.at(x)[b].set(y[b])
    pp.at(x)[v > 0].multiply(s); pp.at(t)[[0, 1], :, [3, 2]].max(0.5); pp.at(i)[..., K].min(0)
    pp.at(s)[()].set(2); pp.at(x)[::-1].set(x); pp.at(np.zeros(4, int))[u % 4].add(1)
    pp.at(i)[:, 1].set(v); pp.at(pp.at(x)[:, 0].set(1))[:, 1].add(v) + x
""")

CONTROL = listed("""
    pp.cond(s > 0, lambda: x + 1, lambda: y * v[:, None]); pp.cond(s < 0, np.sin, np.cos, x)
    pp.cond(x.shape[0] > 0, lambda: x.max(), lambda: np.float32(0))
    pp.cond(True, lambda: x, lambda: 1)
    pp.cond(j > 0, lambda: {"a": x @ C, "b": [x[:2]]}, lambda: {"b": [y], "a": y @ C})
    pp.cond(b.any(), lambda: x[b], lambda: v)
    pp.cond(j, lambda: pp.cond(s > 0, lambda: x, lambda: y), lambda: -x)
    pp.while_loop(lambda z: abs(z).sum() > 1, lambda z: z / 2, x)
    pp.while_loop(lambda z: z < 0, lambda z: z, j)
    pp.while_loop(lambda z: z[0] < v.size, lambda z: (z[0] + j, z[1] + x[z[0]]), (j * 0, w[:, 0]))
    pp.fori_loop(0, v.size, lambda n, z: z * 0.5 + x[n] * n, w[:, 0])
    pp.fori_loop(j, 4, lambda n, z: z + s, 0)
    pp.fori_loop(1, v.size, lambda n, z: pp.at(z)[n].add(z[n - 1]), x)
    pp.fori_loop(3, 3, lambda n, z: -z, x)
    pp.fori_loop(0, 3, lambda n, z: pp.fori_loop(0, n, lambda m, a: a + m * n + y, z), x)
    pp.fori_loop(0, 2, lambda n, z: (z[1], z[0] @ C @ C.T), (x, y))
    pp.fori_loop(0, v.size, lambda n, z: z + x[:n].sum(), s)
""")

DERIVED = listed("""
    np.real(x); np.isposinf(e); np.isneginf(e); np.argwhere(b); np.partition(v, 0)[:1]
    np.dstack([x, y]); np.argpartition(x, 3)[:, 3]; np.array_equal(x, y); np.array_equal(x, v)
    np.nansum(np.sqrt(x), 1); np.nanmean(np.log(x), 0); np.nanmax(np.sqrt(x), 1); np.nanmin(e)
    np.nanmin(i, 1); np.rot90(t, -1, (2, 1)); np.kron(x, w); np.kron(k, i); np.cross(x[:, 1:], w[0])
    np.polyval([2, 0, 1], x); np.polyval(w[0], v); np.convolve(v, w[0])
    np.convolve(v, w[:, 0], "same"); np.convolve(k, v, "valid"); np.unique(e)[1:]
    np.searchsorted(np.sort(v), x); np.searchsorted(np.sort(e), e, "right"); np.isin(i, k)
    np.unique(i); np.interp(x, np.sort(v), v); np.interp(e, [0, 1, 8], [1, 3, 0], -1, 7)
    np.bincount(u.ravel() % 7); np.bincount(abs(k), w[0], 9); np.bincount(i[:, 0] + 7)
    x[1:][1:][:-1] + x[3:]
    np.array(x.shape) * s; pp.fori_loop(0, v.size**3, lambda n, z: z + n, j)
""")

GROUPS = {
    "ufuncs": UFUNCS,
    "arithmetic": ARITHMETIC,
    "reductions": REDUCTIONS,
    "products": PRODUCTS,
    "shapes": SHAPES,
    "indexing": INDEXING,
    "control": CONTROL,
    "derived": DERIVED,
}
