"""A small model of each family, with its layers spelled as PyTorch's exporter spells them."""

import math

import numpy as np
import onnx
from onnx import helper, numpy_helper

HEADS = 4


class Network:
    """Values are names. Any other operand becomes an initializer."""

    def __init__(self):
        self.graph = onnx.GraphProto(name="family")
        self.random = np.random.default_rng(0)

    def input(self, name, shape, element=onnx.TensorProto.FLOAT):
        self.graph.input.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def name_of(self, operand):
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        name = f"constant{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def op(self, kind, *operands, **attributes):
        name = f"{kind}_{len(self.graph.node)}"
        inputs = [self.name_of(operand) for operand in operands]
        self.graph.node.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def finish(self, *outputs):
        self.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
        opsets = [helper.make_opsetid("", 17)]
        return helper.make_model(self.graph, ir_version=8, opset_imports=opsets)

    def weights(self, *shape):
        return self.random.normal(0, 0.05, shape)

    def linear(self, x, inputs, outputs):
        product = self.op("MatMul", x, self.weights(inputs, outputs))
        return self.op("Add", self.weights(outputs), product)

    def conv(self, x, inputs, outputs, size, stride=1, group=1, padded=True):
        filters = self.weights(outputs, inputs // group, size, size)
        window = {"strides": [stride] * 2, "pads": [size // 2 * padded] * 4, "group": group}
        return self.op("Conv", x, filters, self.weights(outputs), **window)

    def layer_norm(self, x, width):
        return self.op("LayerNormalization", x, self.weights(width), self.weights(width))

    def group_norm(self, x, channels, groups=32):
        rows = self.op("Reshape", x, [0, groups, -1])
        rows = self.op("InstanceNormalization", rows, np.ones(groups), np.zeros(groups))
        x = self.op("Reshape", rows, self.op("Shape", x))
        x = self.op("Mul", x, self.weights(channels, 1, 1))
        return self.op("Add", x, self.weights(channels, 1, 1))

    def silu(self, x):
        return self.op("Mul", x, self.op("Sigmoid", x))

    def feed_forward(self, x, width):
        x = self.linear(x, width, 4 * width)
        gate = self.op("Add", self.op("Erf", self.op("Div", x, math.sqrt(2))), 1.0)
        return self.linear(self.op("Mul", self.op("Mul", x, gate), 0.5), 4 * width, width)

    def heads(self, x, width, count=HEADS):
        """Queries, keys and values."""
        parts = [self.op("Reshape", self.linear(x, width, width), [0, 0, count, -1]) for _ in "qkv"]
        return [self.op("Transpose", part, perm=[0, 2, 1, 3]) for part in parts]

    def attention(self, queries, keys, values, width, mask=None):
        scores = self.op("MatMul", queries, self.op("Transpose", keys, perm=[0, 1, 3, 2]))
        scores = self.op("Div", scores, math.sqrt(width / HEADS))
        scores = self.op("Add", scores, mask) if mask else scores
        mixed = self.op("MatMul", self.op("Softmax", scores, axis=-1), values)
        rows = self.op("Reshape", self.op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, width])
        return self.linear(rows, width, width)

    def classify(self, x, channels):
        pooled = self.op("Flatten", self.op("GlobalAveragePool", x))
        return self.op("Gemm", pooled, self.weights(100, channels), self.weights(100), transB=1)


def encoder(width=128):
    """BERT, with dynamic shapes."""
    net = Network()
    ids, mask = (net.input(n, ["batch", "tokens"], onnx.TensorProto.INT64) for n in ("ids", "mask"))
    mask = net.op("Cast", net.op("Unsqueeze", mask, [1, 2]), to=onnx.TensorProto.FLOAT)
    mask = net.op("Mul", net.op("Sub", 1.0, mask), -3e38)
    x = net.layer_norm(net.op("Gather", net.weights(500, width), ids), width)
    for _ in range(2):
        attended = net.attention(*net.heads(x, width), width, mask)
        x = net.layer_norm(net.op("Add", attended, x), width)
        x = net.layer_norm(net.op("Add", net.feed_forward(x, width), x), width)
    return net.finish(x)


def decoder_step(width=128):
    """GPT-2: one token, with 64 cached."""
    net = Network()
    table = net.name_of(net.weights(500, width))
    x = net.op("Gather", table, net.input("ids", [1, 1], onnx.TensorProto.INT64))
    caches = []
    for layer in range(2):
        queries, *new = net.heads(net.layer_norm(x, width), width)
        for name, part in zip(("key", "value"), new, strict=True):
            past = net.input(f"past_{name}_{layer}", [1, HEADS, 64, width // HEADS])
            caches.append(net.op("Concat", past, part, axis=2))
        x = net.op("Add", net.attention(queries, *caches[-2:], width), x)
        x = net.op("Add", net.feed_forward(net.layer_norm(x, width), width), x)
    logits = net.op("MatMul", net.layer_norm(x, width), net.op("Transpose", table))
    return net.finish(logits, *caches)


def vit(width=128):
    net = Network()
    patches = net.conv(net.input("image", [1, 3, 96, 96]), 3, width, 16, stride=16, padded=False)
    x = net.op("Transpose", net.op("Reshape", patches, [0, 0, -1]), perm=[0, 2, 1])
    x = net.op("Concat", net.weights(1, 1, width), x, axis=1)
    x = net.op("Add", x, net.weights(1, 37, width))
    for _ in range(2):
        x = net.op("Add", net.attention(*net.heads(net.layer_norm(x, width), width), width), x)
        x = net.op("Add", net.feed_forward(net.layer_norm(x, width), width), x)
    return net.finish(net.linear(net.op("Gather", net.layer_norm(x, width), 0, axis=1), width, 100))


def resnet():
    """A basic block, and a bottleneck that halves the map."""
    net = Network()
    x = net.op("Relu", net.conv(net.input("image", [1, 3, 112, 112]), 3, 64, 7, stride=2))
    x = net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    branch = net.conv(net.op("Relu", net.conv(x, 64, 64, 3)), 64, 64, 3)
    x = net.op("Relu", net.op("Add", branch, x))
    branch = net.op("Relu", net.conv(x, 64, 32, 1))
    branch = net.conv(net.op("Relu", net.conv(branch, 32, 32, 3, stride=2)), 32, 128, 1)
    x = net.op("Relu", net.op("Add", branch, net.conv(x, 64, 128, 1, stride=2)))
    return net.finish(net.classify(x, 128))


def mobilenet():
    """Inverted residuals: one of version 2, and one of version 3 with its squeeze and excite."""
    net = Network()
    x = net.op("HardSwish", net.conv(net.input("image", [1, 3, 96, 96]), 3, 16, 3, stride=2))
    x = net.op("Clip", net.conv(x, 16, 96, 1), 0.0, 6.0)
    x = net.op("Clip", net.conv(x, 96, 96, 3, stride=2, group=96), 0.0, 6.0)
    x = net.conv(x, 96, 24, 1)
    wide = net.op("HardSwish", net.conv(x, 24, 144, 1))
    wide = net.op("HardSwish", net.conv(wide, 144, 144, 5, group=144))
    gate = net.op("Relu", net.conv(net.op("GlobalAveragePool", wide), 144, 40, 1))
    gate = net.op("HardSigmoid", net.conv(gate, 40, 144, 1), alpha=1 / 6)
    x = net.op("Add", net.conv(net.op("Mul", gate, wide), 144, 24, 1), x)
    return net.finish(net.classify(x, 24))


def vae_decoder(width=128, side=16):
    net = Network()

    def step(x, inputs, outputs):
        return net.conv(net.silu(net.group_norm(x, inputs)), inputs, outputs, 3)

    def block(x, inputs, outputs):
        branch = step(step(x, inputs, outputs), outputs, outputs)
        skip = x if inputs == outputs else net.conv(x, inputs, outputs, 1)
        return net.op("Div", net.op("Add", skip, branch), 1.0)

    x = block(net.conv(net.input("latent", [1, 4, side, side]), 4, width, 3), width, width)
    rows = net.op("Reshape", net.group_norm(x, width), [0, 0, -1])
    rows = net.attention(*net.heads(net.op("Transpose", rows, perm=[0, 2, 1]), width, 1), width)
    attended = net.op("Reshape", net.op("Transpose", rows, perm=[0, 2, 1]), [1, width, side, side])
    x = net.op("Add", attended, x)
    nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    x = net.conv(net.op("Resize", x, "", [1.0, 1.0, 2.0, 2.0], **nearest), width, width, 3)
    return net.finish(step(block(x, width, width // 2), width // 2, 3))


FAMILIES = {
    make.__name__: make for make in (encoder, decoder_step, vit, resnet, mobilenet, vae_decoder)
}
