"""Each operator against ONNX Runtime. graphs.py has the notation, and conftest.py n and m."""

import numpy as np
import pytest

from tests.onnx.graphs import Input, booleans, integers, positive, weights

END = np.iinfo(np.int64).max
NOT_EMPTY = ({"n": 3, "m": 19}, {"n": 1, "m": 1})
IMAGES = ({"n": 2, "m": 13}, {"n": 1, "m": 6})


def case(nodes, **values):
    return pytest.param(nodes, values, id=nodes)


def each(operators, arguments="x", **values):
    """Operators that take the same inputs share a model, which saves a compilation for each."""
    nodes = (f"y{i} = {operator}({arguments})" for i, operator in enumerate(operators.split()))
    return pytest.param(";".join(nodes), values, id=operators)


# fmt: off
ELEMENTWISE = [
    each("Neg Abs Sign Floor Ceil Round Exp Erf Sinh Cosh Tanh Asinh Identity", x=("n", "m")),
    each("Sqrt Log Reciprocal", x=positive("m")),
    each("Sin Cos Tan Atan", x=Input((37,), low=-1e5, high=1e5)),
    each("Asin Acos", x=Input((37,), low=-1, high=1)),
    each("Acosh", x=Input((37,), low=1, high=100)),
    each("Atanh", x=Input((37,), low=-0.99, high=0.99)),
    each("Relu LeakyRelu Elu<alpha=0.5> Selu Celu<alpha=2.0> ThresholdedRelu Shrink", x=("n", 7)),
    each("Sigmoid HardSigmoid HardSwish Softplus Softsign Mish Gelu", x=("n", 7)),
    each('Gelu<approximate="tanh"> Swish<alpha=2.0>', x=(37,), opset=24),
    each("Sigmoid Softplus Tanh Gelu Elu", x=Input((37,), low=-200, high=200)),
    each("Add Sub Mul Div Min Max Sum Mean PRelu", "a, b", a=("n", 3, "m"), b=(3, 1)),
    each("Equal Less LessOrEqual Greater GreaterOrEqual", "a, b", a=integers(0, 3, "n", 4),
         b=integers(0, 3, 4)),
    each("Add Mul Div Mod Mod<fmod=1> BitwiseAnd BitwiseOr BitwiseXor", "a, b",
         a=integers(-99, 99, "m", 4, dtype="int32"), b=np.int32([-7, -1, 2, 5])),
    each('BitShift<direction="LEFT"> BitShift<direction="RIGHT">', "a, b",
         a=integers(0, 256, 9, 3, dtype="uint8"), b=np.uint8([0, 3, 7])),
    each("And Or Xor", "a, b", a=booleans("n", 1), b=booleans("m")),
    each("Cast<to=6> Cast<to=9> Cast<to=10> Cast<to=11>", x=("m",)),
    each("Sum Mean Max", "a, b, c", a=(5, 1), b=(3,), c=()),
    case("y = Mod<fmod=1>(a, b)", a=(9, 2), b=[0.7, -1.3]),
    each("Mod<fmod=1>", "a, b", a=Input((9, 1), low=-1e38, high=1e38), b=[3.3, -7.0, 1e-37]),
    case("r = Round(a); y = Mod<fmod=1>(r, b); t = Mul(a, k); y2 = Mod<fmod=1>(t, b)",
         a=Input((9, 1), "float64"), b=np.float64([0.1, -0.2, 3.3]), k=np.array(1e28)),
    case("y = Sum(a, a, b); y2 = Mean(a, a)", a=Input((9,), "float16", 5e4, 6e4),
         b=np.float16([-6e4]), tolerance=1e-3),
    case("y = ThresholdedRelu(x)", x=(9,), opset=8),
    case("y = Pow(a, b); y2 = Pow(a, two); y3 = Pow(a, i)", a=positive(9), b=(9,), two=2.0, i=3),
    case("y = Pow(a, b); y2 = Pow(a, c)", a=integers(-5, 6, 31), b=integers(0, 19, 31), c=6.0),
    case("y = Pow(a, b)", a=integers(-2, 0, 9, 1), b=[-3, -2, 0, 41]),
    case("d = Div(x, z); q = Div(d, d); y = IsInf(d); y2 = IsNaN(q)", x=(3, 2), z=[0.0, 1.0]),
    case("n = Not(c); y = Where(n, a, b)", c=booleans("n", 1), a=("m",), b=()),
    case("y = Clip(x, low, high); y2 = Clip(x, , high)", x=("m",), low=-1.0, high=positive()),
    case("y = Clip<min=0.0>(x)", x=(9,), opset=10),
    case("y, y_mask = Dropout(x)", x=("n", 3)),
    case("y = Add(a, b)", a=("n",), b=("m",),
         extents=[{"n": n, "m": m} for n, m in ((1, 4), (4, 1), (4, 4), (1, 1), (0, 1))]),
]

SHAPES = [
    case("y = Shape(x); y2 = Shape<start=-2>(x); y3 = Size(x)", x=("n", 3, "m")),
    case("y = Reshape(x, s); y2 = Reshape(x, t)", x=("n", 6, "m"), s=[0, 2, 3, -1], t=[-1, 3],
         extents=NOT_EMPTY),
    case("s = Shape(b); y = Reshape(x, s)", x=("n", "m"), b=("m", "n"), extents=NOT_EMPTY),
    case("y = Reshape<allowzero=1>(x, s)", x=(3, 0), s=[0, 7]),
    each("Flatten Flatten<axis=0> Flatten<axis=-1> Transpose Transpose<perm=[1,0,2]>",
         x=("n", 3, "m")),
    case("u = Unsqueeze(x, a); y = Squeeze(u, b); y2 = Squeeze(u)", x=(5, 3), a=[0, -1], b=[3]),
    case("u = Unsqueeze<axes=[1]>(x); y = Squeeze<axes=[1]>(u)", x=("n", 3), opset=11),
    case("s = Shape(b); y = Expand(x, s); y2 = Expand(b, t)", x=(3, 1, 1), b=("n", "m"), t=[1]),
    case("y = Tile(x, r)", x=("n", 3), r=[2, 3]),
    case("s = Shape(x); y = ConstantOfShape<value=int32[1]{7}>(s)", x=("n", "m")),
    case("s = Size(x); y = Range(a, s, b); y2 = Range(s, a, c)", x=("n",), a=0, b=2, c=-3),
    case("y = Range(a, b, c)", a=0.5, b=3.0, c=0.75),
    case("y = Range(z, b, a); y2 = Range(a, c, d)", z=0.0, a=0.1, b=0.3, c=1.1, d=1.0),
    case("y = Constant<value_floats=[1.0,2.0]>(); y2 = Constant<value_int=3>()"),
    case("y = EyeLike<k=1>(x)", x=("m", 4)),
    case("s = Size(x); c = Equal(s, four); y = If<then_branch=t()=>(float[4] a){a = Neg(x)},"
         "else_branch=e()=>(float[4] b){b = Abs(x)}>(c)", x=(4,), four=4),
]

INDEXING = [
    case("y = Slice(x, a, b, c, d)", x=("n", "m"), a=[1, -2], b=[END, -END], c=[0, 1], d=[2, -3]),
    case("y = Slice(x, a, b)", x=("n", "m"), a=[-3, 0], b=[-1, 4]),
    case("s = Shape(b); y = Slice(x, z, s)", x=(9,), b=("m",), z=[0]),
    case("y = Slice<starts=[1],ends=[-1],axes=[1]>(x)", x=(2, "m"), opset=9),
    case("y, y2, y3 = Split<axis=1,num_outputs=3>(x)", x=("n", 7)),
    case("y, y2 = Split(x, s)", x=(5, "m"), s=[0, 5]),
    case("y, y2 = Split<axis=-1>(x)", x=("n", 6), opset=11),
    case("y = Concat<axis=0>(a, b, c, a, b)", a=("n", 3), b=("m", 3), c=weights(1, 3)),
    case("y = Pad(x, p, v); y2 = Pad(x, q, , a)", x=("m", 5), p=[1, 2, 0, -1], v=(), q=[0, 3],
         a=[-2]),
    each('Pad<mode="edge"> Pad<mode="reflect"> Pad<mode="wrap">', "x, p", x=(4, "m"),
         p=[3, 1, 2, 4], extents=IMAGES),
    case("y = Pad<pads=[0,1,1,0],value=2.0>(x)", x=("m", 2), opset=10),
    case("y = CenterCropPad(x, s)", x=(7, 4), s=[4, 7]),
    case("y = Gather<axis=1>(x, i); y2 = Gather(x, k)", x=(2, 5, "m"), i=integers(-5, 5, "n", 2),
         k=-1),
    case("y = GatherElements<axis=1>(x, i)", x=("m", 5), i=integers(-5, 5, "m", 3, dtype="int32")),
    case("y = GatherND<batch_dims=1>(x, i)", x=(2, 4, 4, 3), i=integers(-4, 4, 2, "m", 2)),
    each('ScatterElements<axis=1> ScatterElements<axis=1,reduction="add"> '
         'ScatterElements<axis=1,reduction="min">', "x, i, u", x=("m", 5), u=("m", 7),
         i=integers(-5, 5, "m", 7, dtype="int32")),
    each('ScatterND<reduction="mul"> ScatterND<reduction="max">', "x, i, u", x=(4, 4, "m"),
         i=integers(-4, 4, 3, 5, 2), u=(3, 5, "m")),
    case("y = Scatter(x, i, u)", x=(3, 2), i=[[1, 0], [0, 2]], u=(2, 2), opset=10),
    case("p, i = MaxPool<kernel_shape=[2,2],strides=[2,2]>(x);"
         "y = MaxUnpool<kernel_shape=[2,2],strides=[2,2]>(p, i)", x=(2, 3, 4, 6)),
    case("y, y2 = TopK<axis=0>(x, k); y3, y4 = TopK<largest=0>(x, k)", k=[3],
         x=integers(0, 9, 7, "m"), extents=IMAGES),
    case("y = Trilu(x); y2 = Trilu<upper=0>(x, k)", x=("n", "m", 5), k=integers(-2, 0)),
    case("y = OneHot<axis=0>(i, d, v)", i=integers(-6, 6, "m", 2), d=4, v=[0.5, 2.0]),
    case("y = ReverseSequence(x, i)", x=(5, 7, 2), i=integers(1, 6, 7)),
]

REDUCTIONS = [
    each("ReduceSum ReduceMean ReduceProd ReduceMin ReduceMax<keepdims=0>", "x, a",
         x=("n", 3, "m"), a=[-1]),
    each("ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum ReduceLogSumExp", "x, a",
         x=positive(3, 5, "m"), a=[0, 2]),
    each("ReduceSum ReduceProd ReduceMax ReduceSum<noop_with_empty_axes=1>", x=("n", 3)),
    each("ReduceSum<axes=[0]> ReduceMean<axes=[1]> ReduceMin", x=integers(-9, 9, "m", 3), opset=11),
    each("ReduceMean", x=integers(2**30, 2**31, 9, dtype="int32")),
    each("ReduceMin ReduceMax ReduceLogSumExp", "x, a", x=(2, 0), a=[1]),
    each("ArgMax ArgMin<keepdims=0> ArgMax<axis=1,select_last_index=1>",
         x=integers(0, 3, "m", 7, dtype="int32")),
    each("CumSum CumSum<exclusive=1,reverse=1>", "x, a", x=("n", "m"), a=1),
    each("CumSum<reverse=1> CumSum<exclusive=1>", "x, a", x=integers(-9, 9, "m", 2), a=0,
         extents=[{"m": m} for m in (1024, 1025, 70000)]),
    each("CumSum CumSum<reverse=1>", "x, a", x=(3, 40, 5), a=1),
    each('SoftmaxCrossEntropyLoss<ignore_index=1> NegativeLogLikelihoodLoss<reduction="none">',
         "x, t, w", x=(9, 4, 3), t=integers(0, 4, 9, 3), w=positive(4)),
]

NORMALISATIONS = [
    each("Softmax LogSoftmax Hardmax Softmax<axis=1>", x=Input(("n", 3, "m"), high=200)),
    each("Softmax LogSoftmax Hardmax", x=(2, 3, "m"), opset=11),
    each("LayerNormalization RMSNormalization", "x, s", x=("n", 3, 17), s=weights(17), opset=23),
    case("y, y2, y3 = LayerNormalization<axis=1>(x, s, b)", x=("m", 3, 5), s=(3, 5), b=(3, 5)),
    case("y = BatchNormalization(x, s, b, a, v)", x=("n", 3, "m"), s=weights(3), b=(3,), a=(3,),
         v=positive(3)),
    case("y = BatchNormalization<spatial=0>(x, s, b, a, v)", x=("m", 3, 2), s=(3, 2), b=(3, 2),
         a=(3, 2), v=positive(3, 2), opset=7),
    case("y, y2, y3, y4, y5 = BatchNormalization(x, s, b, a, v)", x=(4, 3, 2), s=(3,), b=(3,),
         a=(3,), v=positive(3), opset=9),
    each("InstanceNormalization GroupNormalization<num_groups=2>", "x, s, b", x=("n", 6, 3, "m"),
         s=weights(6), b=(6,), extents=NOT_EMPTY),
    each("LpNormalization LpNormalization<p=1,axis=1> MeanVarianceNormalization LRN<size=3>",
         x=(2, 5, 3, 7)),
]

LINEAR = [
    case("y = MatMul(x, w)", x=("n", "m", 17), w=weights(17, 33)),
    case("y = MatMul(a, b)", a=(2, 1, "m", "n"), b=(3, "n", "m"), extents=NOT_EMPTY),
    case("y = MatMul(a, b)", a=(3, "n"), b=("n", 2)),
    case("y = MatMul(v, a); y2 = MatMul(a, v); y3 = MatMul(v, v)", v=("m",), a=(2, "m", "m")),
    case("y = MatMul(a, b)", a=integers(-9, 9, 5, 7), b=integers(-9, 9, 7, 3)),
    case("y = MatMul(a, b)", a=Input((5, 301), "float16"), b=Input((301, 3), "float16"),
         tolerance=1e-3),
    case("y = Gemm<transB=1>(x, w, c)", x=("n", 9), w=weights(5, 9), c=weights(5)),
    case("y = Gemm<transA=1,alpha=0.5,beta=2.0>(a, b, c)", a=(7, "m"), b=(7, 3), c=("m", 1)),
    case('y = Einsum<equation="...ij,...kj->...ik">(a, b)', a=(2, "m", 5), b=(1, 3, 5)),
    case('y = Einsum<equation="ij,jk,kl">(a, b, a)', a=("m", 5), b=(5, "m")),
    each('Einsum<equation="ii->i"> Einsum<equation="ji"> Einsum<equation="ij->">', x=("m", "m")),
    each("Conv Conv<pads=[1,0,2,1],strides=[2,1]> Conv<dilations=[2,1]>", "x, w, b",
         x=("n", 3, "m", 9), w=weights(5, 3, 3, 2), b=weights(5), extents=IMAGES),
    each('Conv<auto_pad="SAME_UPPER",strides=[2]> Conv<auto_pad="SAME_LOWER">', "x, w",
         x=("n", 2, "m"), w=(3, 2, 4)),
    case("y = Conv<group=2>(x, w); y2 = Conv<group=6,pads=[1,1,1,1]>(x, d)", x=("n", 6, 5, "m"),
         w=weights(4, 3, 2, 2), d=weights(6, 1, 3, 3), extents=IMAGES),
    case("y = DeformConv<group=2,offset_group=2,pads=[1,0,0,1],strides=[1,2]>(x, w, o, b, g)",
         x=(2, 4, 5, 6), w=weights(6, 2, 3, 2), o=(2, 24, 4, 3), b=(6,), g=(2, 12, 4, 3), opset=22),
    case("y = Det(x)", x=("n", "m", "m"), extents=[{"n": 3, "m": 7}, {"n": 1, "m": 1}]),
    case("y = Conv(x, w)", x=(1, 2, 4, 3, 5), w=weights(3, 2, 2, 1, 3)),
    each("ConvTranspose ConvTranspose<strides=[2,3],pads=[1,0,0,2],output_padding=[1,1]> "
         "ConvTranspose<strides=[2,2],dilations=[2,3]>", "x, w, b", x=("n", 4, "m", 3),
         w=weights(4, 3, 3, 2), b=(3,), extents=IMAGES),
    case('y = ConvTranspose<group=2,strides=[2],auto_pad="SAME_UPPER">(x, w)', x=(1, 4, 5),
         w=(4, 3, 3)),
]

IMAGE = [
    each("MaxPool<kernel_shape=[3,3],strides=[2,2],pads=[1,1,1,1]> "
         "MaxPool<kernel_shape=[2,2],strides=[3,2],dilations=[1,2],ceil_mode=1> "
         "LpPool<kernel_shape=[2,3],p=3>", x=("n", 3, "m", 8), extents=IMAGES),
    each("AveragePool<kernel_shape=[2]> AveragePool<kernel_shape=[3],pads=[2,1]> "
         "AveragePool<kernel_shape=[3],strides=[2],pads=[1,1],ceil_mode=1,count_include_pad=1> "
         'AveragePool<kernel_shape=[4],strides=[3],auto_pad="SAME_LOWER">', x=("n", 3, "m"),
         extents=IMAGES),
    case("y, y2 = MaxPool<kernel_shape=[2,3],pads=[1,1,0,1],storage_order=1>(x)", x=(2, 2, 4, 5)),
    each("GlobalAveragePool GlobalMaxPool GlobalLpPool", x=("n", 3, "m", 5), extents=NOT_EMPTY),
    each('DepthToSpace<blocksize=2> DepthToSpace<blocksize=2,mode="CRD"> SpaceToDepth<blocksize=3>',
         x=("n", 8, 3, 6)),
    each('Resize Resize<nearest_mode="floor",coordinate_transformation_mode="asymmetric"> '
         'Resize<mode="linear"> Resize<mode="cubic",exclude_outside=1>', "x, , s",
         x=("n", 2, "m", 7), s=[1.0, 1.0, 2.0, 0.75], extents=IMAGES),
    each('Resize Resize<mode="linear",coordinate_transformation_mode="align_corners">', "x, , , s",
         x=(1, 2, "m", 4), s=[1, 2, 5, 9], extents=IMAGES),
    each('Resize Resize<nearest_mode="round_prefer_ceil">', "x, , , s", x=(20, 14), s=[6, 46]),
    case('y = Resize<mode="linear",antialias=1,axes=[2,3]>(x, , , s)', x=(1, 2, 19, 9), s=[4, 5]),
    case('y = Resize<mode="linear",coordinate_transformation_mode="tf_crop_and_resize",'
         "extrapolation_value=9.0>(x, r, , s)", x=(5, 6), r=[0.3, -0.2, 1.2, 0.8], s=[4, 7]),
    each('Upsample Upsample<mode="linear">', "x, s", x=(1, 1, 3, 5), s=[1.0, 1.0, 2.0, 3.0],
         opset=9),
    each('GridSample GridSample<mode="nearest",padding_mode="border"> '
         'GridSample<mode="cubic",padding_mode="reflection",align_corners=1>', "x, g",
         x=(2, 3, 5, 4), g=Input((2, "m", 3, 2), low=-1.2, high=1.2)),
    each("AffineGrid AffineGrid<align_corners=1>", "t, s", t=(2, 2, 3), s=[2, 1, 3, 5]),
    case("y = Col2Im<strides=[2,3],dilations=[1,2],pads=[1,0,0,2]>(x, s, b)", x=("m", 12, 9),
         s=[6, 7], b=[3, 2]),
    each('RoiAlign<output_height=3,output_width=2> RoiAlign<mode="max",sampling_ratio=2>',
         "x, r, i", x=(2, 3, 9, 7), r=Input(("m", 4), low=-2, high=11), i=integers(0, 2, "m"),
         opset=10),
    case("r = Concat<axis=1>(i, c); y = MaxRoiPool<pooled_shape=[3,2],spatial_scale=0.5>(x, r)",
         x=(2, 3, 9, 7), i=Input(("m", 1), low=0, high=2), c=Input(("m", 4), low=-4, high=22)),
]

SIGNAL = [
    case("w = HannWindow(k); y = STFT(x, s, w); y2 = BlackmanWindow<periodic=0>(k);"
         "y3 = HammingWindow(k)", x=(2, "m", 1), s=24, k=80, extents=[{"m": 80}, {"m": 333}]),
    case("y = MelWeightMatrix(b, k, r, low, high)", b=20, k=400, r=16000, low=20.0, high=7600.0),
]

TRANSFORMER = [
    case("y = Attention<is_causal=1,q_num_heads=4,kv_num_heads=2>(q, k, v)", q=("n", "m", 32),
         k=("n", "m", 16), v=("n", "m", 6), opset=23, extents=NOT_EMPTY),
    case("y, y2, y3 = Attention<softcap=2.0>(q, k, v, mask, a, b)", q=(2, 3, 2, 8), k=(2, 3, 2, 8),
         v=(2, 3, 2, 8), mask=(2, 7), a=(2, 3, 5, 8), b=(2, 3, 5, 8), opset=23),
    each("RotaryEmbedding<rotary_embedding_dim=4> "
         "RotaryEmbedding<rotary_embedding_dim=4,interleaved=1>", "x, c, s, i", x=(2, 3, "m", 8),
         c=weights(30, 2), s=(30, 2), i=integers(0, 30, 2, "m"), opset=23),
    case("y = TensorScatter(c, u, i)", c=(3, 9, 2), u=(3, 4, 2), i=integers(0, 6, 3), opset=24),
]

BYTES = {"a": integers(0, 256, 2, 3, 4, 4, dtype="uint8"), "z": np.uint8(121)}
QUANTISED = [
    case("y = QuantizeLinear(x, s, z); y2 = DequantizeLinear(y, s, z)", x=("m", 3),
         s=[0.01, 0.1, 1.0], z=np.int8([-5, 0, 100])),
    case("y = DequantizeLinear<block_size=2>(x, s)", x=integers(-9, 9, 3, 5, dtype="int8"),
         s=weights(3, 3)),
    case("y, y2, y3 = DynamicQuantizeLinear(x)", x=(5, 7)),
    each("MatMulInteger ConvInteger", "a, a, z, z", **BYTES),
    each("QLinearMatMul QLinearConv", "a, s, z, a, s, z, t, z", s=0.125, t=32.0, **BYTES),
    # These sums pass 2^24, where f32 would round them.
    case("y = MatMulInteger(a, b, z)", a=integers(200, 256, "n", 777, dtype="uint8"),
         b=integers(200, 256, 777, 19, dtype="uint8"), z=np.uint8(3)),
    case("y = ConvInteger<pads=[1,0,1,1]>(a, b, z)",
         a=integers(200, 256, 2, 61, 4, 5, dtype="uint8"),
         b=integers(200, 256, 6, 61, 3, 3, dtype="uint8"), z=np.uint8(3)),
]
# fmt: on


@pytest.mark.parametrize(
    ("nodes", "values"),
    ELEMENTWISE
    + SHAPES
    + INDEXING
    + REDUCTIONS
    + NORMALISATIONS
    + LINEAR
    + IMAGE
    + SIGNAL
    + TRANSFORMER
    + QUANTISED,
)
def test_matches_onnx_runtime(check, nodes, values):
    check(nodes, **values)
