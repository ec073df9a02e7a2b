"""The operators of com.microsoft against ONNX Runtime. Here `ms.` stands for that domain."""

import ml_dtypes
import numpy as np
import onnx
import pytest

from tests.onnx.graphs import Input, booleans, integers, make_model, positive, weights

TOKENS = ({"n": 2, "m": 7}, {"n": 1, "m": 1})


def spelled(nodes):
    return nodes.replace("ms.", "com.microsoft.")


def case(nodes, **values):
    return pytest.param(spelled(nodes), {"extents": TOKENS} | values, id=nodes[:70])


def random_bytes(*shape, dtype="uint8"):
    return np.random.default_rng(sum(shape)).integers(0, 256, shape).astype(dtype)


def int32(low, high, *shape):
    return integers(low, high, *shape, dtype="int32")


def n_bits(bits, block, depth, columns, zero_points, dtype="float32", **values):
    blocks = -(-depth // block)
    zeros = {
        "packed": {"z": random_bytes(columns, -(-blocks * bits // 8))},
        "real": {"z": weights(columns, blocks) + 7},
        "none": {},
    }[zero_points]
    return case(
        f"y = ms.MatMulNBits<bits={bits},block_size={block},K={depth},N={columns}>"
        f"(x, b, s, {'z' * len(zeros)}, , c)",
        x=Input(("n", "m", depth), dtype),
        b=random_bytes(columns, blocks, block * bits // 8),
        s=weights(columns, blocks).astype(dtype),
        c=weights(columns).astype(dtype),
        **zeros | values,
    )


ANGLES = np.arange(40, dtype="float32")[:, None] * np.geomspace(1, 0.01, 8, dtype="float32")
ROTARY = {"cos": np.cos(ANGLES), "sin": np.sin(ANGLES)}
# Scales at which no result falls halfway between two steps.
STEPS = {"s": 0.0317, "t": 0.0713, "u": 0.1139, "z": np.uint8(121), "w": np.uint8(7)}
IMAGE = integers(0, 256, 2, 3, 5, 4, dtype="uint8")
EMBEDDINGS = {"i": int32(0, 9, "n", "m"), "j": int32(0, 2, "n", "m"), "g": weights(6)}

# fmt: off
FUSED = [
    case("y = ms.Gelu(x); y2 = ms.BiasGelu(x, b); y3 = ms.FastGelu(x, b); y4 = ms.FastGelu(x);"
         "y5 = ms.QuickGelu(x); y6 = ms.QuickGelu<alpha=1.0>(x)", x=("n", "m", 5), b=(5,)),
    case("y = ms.FusedMatMul<transA=1,alpha=0.5>(a, a); y2 = ms.FusedMatMul<transB=1>(a, a);"
         "y3 = ms.FusedMatMul<transBatchA=1,transBatchB=1,transB=1>(a, a)", a=(2, 3, "m", 5)),
    case('y = ms.FusedGemm<transB=1,activation="LeakyRelu",activation_alpha=0.2>(a, b, c);'
         'y2 = ms.FusedGemm<transB=1,beta=2.0,activation="Tanh">(a, b)',
         a=("m", 4), b=weights(5, 4), c=(5,)),
    case('y = ms.FusedConv<pads=[1,1,1,1],activation="Relu">(x, w, b, x);'
         'y2 = ms.FusedConv<activation="Clip",activation_params=[0.0,6.0]>(x, w);'
         'y3 = ms.FusedConv<activation="HardSigmoid",activation_params=[0.2,0.5]>(x, w, b)',
         x=("n", 4, 5, 5), w=weights(4, 4, 3, 3), b=(4,)),
    case('y, "", "", y2 = ms.SkipLayerNormalization<epsilon=0.01>(x, s, g, b, c);'
         'y3, "", "", y4 = ms.SkipSimplifiedLayerNormalization(x, s, g, c);'
         "y5 = SimplifiedLayerNormalization<axis=-1,epsilon=0.01,stash_type=1>(x, g);"
         "y6 = LayerNormalization(x, g, b)", opset=11,
         x=("n", "m", 6), s=(1, "m", 6), g=(6,), b=(6,), c=(6,)),
    case("y, y2, y3 = ms.EmbedLayerNormalization(i, j, a, b, c, g, g, j);"
         'y4, y5 = ms.EmbedLayerNormalization(i, , a, a, , g, g, , i)',
         a=weights(9, 6), b=weights(8, 6) ** 2, c=weights(2, 6), **EMBEDDINGS),
]

ATTENTION = [
    case("y = ms.MultiHeadAttention<num_heads=2>(q, k, v, b, mask, bias)", q=("n", 3, 8),
         k=("n", "m", 8), v=("n", "m", 6), b=(22,), mask=int32(1, 2, "n", "m"),
         bias=(1, 2, 3, "m")),
    case("y = ms.MultiHeadAttention<num_heads=2,mask_filter_value=-2.0>(q, k, k, , ends);"
         "y2 = ms.MultiHeadAttention<num_heads=2,mask_filter_value=-2.0>(q, k, k, , pairs);"
         "y3 = ms.MultiHeadAttention<num_heads=2,scale=0.1>(q, h, h)", q=(2, 3, 8), k=(2, 5, 8),
         h=(2, 2, 5, 4), ends=np.int32([2, 5]), pairs=int32(0, 2, 2, 3, 5)),
    case("y, y2, y3 = ms.MultiHeadAttention<num_heads=2,unidirectional=1>(q, k, v, , , , a, b)",
         q=("n", "m", 8), k=("n", "m", 8), v=("n", "m", 8), a=("n", 2, 3, 4), b=("n", 2, 3, 4)),
    case("y, y2 = ms.Attention<num_heads=2,unidirectional=1>(x, w, b, , past)", x=("n", "m", 5),
         w=weights(5, 24), b=(24,), past=(2, "n", 2, 3, 4)),
    case("y = ms.Attention<num_heads=2,qkv_hidden_sizes=[8,8,4]>(x, w, b, limits);"
         "y2 = ms.Attention<num_heads=2,qkv_hidden_sizes=[8,8,4]>(x, w, b, mask, , bias)",
         x=(2, 6, 5), w=weights(5, 20), b=(20,), limits=np.int32([4, 6, 0, 2]),
         mask=np.int32([[1, 1, 1, 0, 0, 0], [0, 1, 1, 1, 0, 1]]), bias=(2, 1, 6, 6)),
    case("y = ms.RotaryEmbedding(x, i, cos, sin); y2 = ms.RotaryEmbedding(x, first, cos, sin);"
         "y3 = ms.RotaryEmbedding<interleaved=1,num_heads=2,rotary_embedding_dim=16>"
         "(x, i, cos, sin);"
         "y4 = ms.RotaryEmbedding(h, i, cos, sin)", x=("n", "m", 48), h=("n", 3, "m", 16),
         i=integers(0, 40, "n", "m"), first=integers(0, 30, 1), **ROTARY),
]

QUANTISED = [
    case("y = ms.QuantizeLinear(x, s, z); y2 = ms.DequantizeLinear(y, s, z)", x=("n", "m"),
         s=0.0317, z=np.int16(-300)),
    case("y = ms.QLinearAdd(a, s, z, b, t, w, u, z); y2 = ms.QLinearMul(a, s, z, b, t, w, u, w);"
         "y3 = ms.QLinearSigmoid(a, s, z, v, w);"
         "y4 = ms.QLinearLeakyRelu<alpha=0.3>(a, s, z, t, z);"
         "y5 = ms.QLinearWhere(c, a, s, z, b, t, w, u, z);"
         "y6 = ms.QLinearConcat<axis=-1>(u, z, a, s, z, a, t, w);"
         "y7 = ms.QLinearSoftmax<opset=13,axis=1>(a, s, z, v, w)",
         a=IMAGE, b=integers(0, 256, 4, dtype="uint8"), c=booleans(5, 1), v=1 / 256, **STEPS),
    case("y = ms.QLinearAveragePool<kernel_shape=[2,2],pads=[1,0,0,1]>(a, s, z, t, z);"
         "y2 = ms.QLinearAveragePool<kernel_shape=[2,3],channels_last=1>(a, s, z, t, z);"
         "y3 = ms.QLinearGlobalAveragePool(a, s, z, t, z);"
         "y4 = ms.QLinearGlobalAveragePool<channels_last=1>(a, s, z, t, z)", a=IMAGE, **STEPS),
    case("y = ms.QGemm<transB=1,alpha=0.01>(a, s, z, b, t, w, c, u, z);"
         "y2 = ms.QGemm<transB=1>(a, s, z, b, t, w)", a=integers(0, 256, "m", 9, dtype="uint8"),
         b=random_bytes(5, 9), c=int32(-999, 999, 5), **STEPS),
    case("y = ms.DynamicQuantizeMatMul(x, b, scales, zeros, c);"
         "y2 = ms.MatMulIntegerToFloat(a, b, s, scales, z, zeros, c)", x=("n", "m", 9),
         a=integers(0, 256, "m", 9, dtype="uint8"), b=random_bytes(9, 5), scales=positive(5),
         zeros=random_bytes(5), c=(5,), **STEPS),
    case("y = ms.QAttention<num_heads=2>(a, b, c, s, scales, ends, z, zeros)",
         a=integers(0, 256, 2, "m", 8, dtype="uint8"), b=random_bytes(8, 24), c=(24,), s=0.003,
         scales=weights(24) / 50, zeros=random_bytes(24), ends=np.int32([1, 7]), z=np.uint8(99)),
    case("y, y2 = ms.QEmbedLayerNormalization"
         "(i, j, a, b, c, d, d, j, s, t, u, s, t, z, w, z, w, z)",
         i=int32(0, 9, "n", "m"), j=int32(0, 2, "n", "m"), a=random_bytes(9, 6),
         b=random_bytes(8, 6), c=random_bytes(2, 6), d=random_bytes(6), **STEPS),
    case("y = ms.MatMulBnb4<K=16,N=5,block_size=32,quant_type=0>(x, b, s);"
         "y2 = ms.MatMulBnb4<K=16,N=5,block_size=32,quant_type=1>(x, b, s)", x=("m", 16),
         b=integers(0, 256, 40, dtype="uint8"), s=(3,)),
    # For a larger batch, ONNX Runtime's result depends on its number of threads.
    case('y, y2, y3 = ms.DynamicQuantizeLSTM<hidden_size=3,direction="bidirectional">'
         "(x, w, r, b, , , , , s, z, t, zeros)", x=("m", 1, 5), w=random_bytes(2, 5, 12),
         r=random_bytes(2, 3, 12), b=(2, 24), s=[0.003, 0.002], z=np.uint8([120, 130]),
         t=abs(weights(2, 12)) / 99, zeros=np.full((2, 12), 128, "uint8")),
    n_bits(4, 32, 96, 64, "packed"),
    n_bits(4, 16, 50, 37, "real"),
    n_bits(2, 16, 80, 5, "packed"),
    n_bits(8, 32, 40, 33, "none"),
    n_bits(4, 64, 64, 32, "none", "float16", tolerance=2e-3),
    case("y = ms.GatherBlockQuantized<block_size=16>(a, i, s, z);"
         "y2 = ms.GatherBlockQuantized<block_size=32,bits=2>(a, i, s);"
         "y3 = ms.GatherBlockQuantized<block_size=16,gather_axis=1>(b, i, s)",
         a=random_bytes(9, 24), z=random_bytes(9, 2), b=random_bytes(9, 45, dtype=ml_dtypes.int4),
         s=weights(9, 3), i=integers(-9, 9, "n", "m")),
]
# fmt: on


@pytest.mark.parametrize(("nodes", "values"), FUSED + ATTENTION + QUANTISED)
def test_matches_onnx_runtime(check, nodes, values):
    check(nodes, **values)


@pytest.mark.parametrize(
    ("attributes", "operands", "later"),
    [
        ("scale=0.2", "q, k, v", ""),
        ("do_rotary=1,local_window_size=3,softcap=2.0", "q, k, v", ", cos, sin"),
        ("do_rotary=1,rotary_interleaved=1,smooth_softmax=1", "packed, , ", ", cos, sin"),
        ("do_rotary=1", "q, k, v", ", cos, sin, i, bias, sinks"),
    ],
)
def test_group_query_attention(check, attributes, operands, later):
    """A prompt, a step, several tokens at once, and a step into a cache with room to spare."""
    values = {
        "q": ("n", "m", 64),
        "k": ("n", "m", 32),
        "v": ("n", "m", 32),
        "packed": ("n", "m", 128),
        "a": ("n", 2, "past", 16),
        "b": ("n", 2, "past", 16),
        "mask": int32(1, 2, "n", "total"),
        "i": integers(0, 40, "n", "m"),
        "bias": (1, 4, "m", "total"),
        "sinks": (4,),
    }
    calls = ((2, 5, 0, 5), (2, 1, 6, 7), (1, 3, 4, 7), (2, 1, 9, 5))
    check(
        "s = Shape<start=1>(mask); t = Cast<to=6>(s); c = ReduceSum<keepdims=0>(mask, axes);"
        "last = Sub(c, one); y, y2, y3 = com.microsoft.GroupQueryAttention"
        f"<num_heads=4,kv_num_heads=2,{attributes}>({operands}, a, b, last, t{later})",
        extents=[dict(zip(("n", "m", "past", "total"), call, strict=True)) for call in calls],
        axes=[1],
        one=np.int32(1),
        **values | ROTARY,
    )


def test_group_query_attention_keeps_a_length_for_each_batch(check):
    check(
        "y, y2, y3 = com.microsoft.GroupQueryAttention<num_heads=2,kv_num_heads=1,do_rotary=1>"
        "(x, , , a, b, last, total, cos, sin)",
        x=(5, 1, 64),
        a=(5, 1, 6, 16),
        b=(5, 1, 6, 16),
        last=int32(0, 7, 5),
        total=int32(7, 8),
        **ROTARY,
    )


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = ms.Gelu<novel=1>(x)", 'attribute "novel" is not supported'),
        ("y = ms.Attention<num_heads=2,do_rotary=1>(x, w)", 'attribute "do_rotary" is 1'),
        ("y = ms.MatMulNBits<K=6,N=6,block_size=16>(x, w, w, , w)", "input 4, g_idx, is not"),
        ("y = ms.MatMulNBits<K=6,N=6,block_size=16,bits=3>(x, w, w)", 'attribute "bits" is 3'),
        ('y = ms.FusedGemm<activation="Novel">(w, w)', 'the activation "Novel" is not'),
        ("y = ms.BeamSearch(x)", "com.microsoft.BeamSearch (1 node)"),
    ],
)
def test_refuses_by_name(error_of, tmp_path, nodes, message):
    onnx.save(make_model(spelled(nodes), x=(1, 2, 6), w=(6, 6)), tmp_path / "m.onnx")
    assert message in error_of("plait-compile", tmp_path / "m.onnx", "-o", tmp_path / "m.plait")


def test_a_length_beyond_the_cache_fails_the_call(compile_model, error_of, kind):
    model = make_model(
        "y = com.microsoft.GroupQueryAttention<num_heads=1,kv_num_heads=1>(x, x, x, a, a, i, t)",
        x=(1, 1, 8),
        a=(1, 1, 3, 8),
        i=int32(0, 1, 1),
        t=np.int32(4),
    )
    module = compile_model(model, f"--device={kind}")
    inputs = ("--input=random", "--input=random", "--input=1xi32=9")
    message = error_of("plait-run-module", f"--module={module}", *inputs)
    assert 'node "y" (GroupQueryAttention): seqlens_k does not fit' in message
