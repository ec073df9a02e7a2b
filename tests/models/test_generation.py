"""Decoders generate from one module, with their caches as state on two devices.

Each step is given the token that the reference chose, and must itself choose the reference's next
one. So the whole is what greedy generation gives.
"""

import json
import re
from functools import partial

import numpy as np
import onnx
import pytest

from benchmarks import models, reference

HEADS, HEAD_SIZE, VOCABULARY = 2, 16, 50
WIDTH = HEADS * HEAD_SIZE

EMBEDDING = f"""
  zero = Constant<value_int = 0>()
  one = Constant<value_int = 1>()
  heads = Constant<value_ints = [0, 0, {HEADS}, {HEAD_SIZE}]>()
  merged = Constant<value_ints = [0, 0, {WIDTH}]>()
  last = Constant<value_ints = [-1]>()
  scale = Constant<value_float = 0.7>()
  hidden = Constant<value_float = -1e9>()
  past_shape = Shape<start = 2, end = 3>(past_key_0)
  past = Squeeze(past_shape)
  ids_shape = Shape<start = 1>(ids)
  sequence = Squeeze(ids_shape)
  total = Add(past, sequence)
  new = Range(past, total, one)
  column = Unsqueeze(new, last)
  every = Range(zero, total, one)
  visible = LessOrEqual(every, column)
  x_0 = Gather(embedding, ids)
"""

# The values are joined with their axes in another order, and then turned back.
LAYER = """
  q_I = MatMul(x_I, wq_I)
  k_I = MatMul(x_I, wk_I)
  v_I = MatMul(x_I, wv_I)
  q4_I = Reshape(q_I, heads)
  k4_I = Reshape(k_I, heads)
  v4_I = Reshape(v_I, heads)
  queries_I = Transpose<perm = [0, 2, 1, 3]>(q4_I)
  keys_I = Transpose<perm = [0, 2, 1, 3]>(k4_I)
  present_key_I = Concat<axis = 2>(past_key_I, keys_I)
  old_I = Transpose<perm = [0, 2, 1, 3]>(past_value_I)
  values_I = Concat<axis = 1>(old_I, v4_I)
  present_value_I = Transpose<perm = [0, 2, 1, 3]>(values_I)
  columns_I = Transpose<perm = [0, 1, 3, 2]>(present_key_I)
  scaled_I = Mul(columns_I, scale)
  [scores_I] scores_I = MatMul(queries_I, scaled_I)
  masked_I = Where(visible, scores_I, hidden)
  weights_I = Softmax(masked_I)
  mixed_I = MatMul(weights_I, present_value_I)
  rows_I = Transpose<perm = [0, 2, 1, 3]>(mixed_I)
  flat_I = Reshape(rows_I, merged)
  out_I = MatMul(flat_I, wo_I)
  sum_I = Add(x_I, out_I)
  x_NEXT = Tanh(sum_I)
"""


@pytest.fixture(scope="module")
def tiny_decoder(tmp_path_factory):
    """Its path, the prompt, and what ONNX Runtime generates: past the end of a block of keys."""
    layers = range(2)
    slots = [f"{kind}_{layer}" for layer in layers for kind in ("key", "value")]
    inputs = "".join(f", float[batch, {HEADS}, past, {HEAD_SIZE}] past_{slot}" for slot in slots)
    outputs = "".join(f", float[?, ?, ?, ?] present_{slot}" for slot in slots)
    body = "".join(LAYER.replace("_I", f"_{n}").replace("_NEXT", f"_{n + 1}") for n in layers)
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["" : 18]>
        decoder (int64[batch, sequence] ids {inputs}) => (float[?, ?, ?] logits {outputs}) {{
          {EMBEDDING} {body} logits = MatMul(x_{len(layers)}, head)
        }}"""
    )
    shapes = {f"w{role}_{layer}": (WIDTH, WIDTH) for layer in layers for role in "qkvo"}
    shapes |= {"embedding": (VOCABULARY, WIDTH), "head": (WIDTH, VOCABULARY)}
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        weight = random.normal(0, 0.3, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    path = tmp_path_factory.mktemp("decoder") / "decoder.onnx"
    onnx.save(model, path)

    prompt = random.integers(VOCABULARY, size=58).tolist()
    caches = [np.zeros((1, HEADS, 0, HEAD_SIZE), np.float32)] * len(slots)
    steps = []
    for _ in range(16):
        ids = np.array([[steps[-1][0, -1].argmax()] if steps else prompt])
        pasts = {f"past_{slot}": cache for slot, cache in zip(slots, caches, strict=True)}
        logits, *caches = reference.expected_outputs(path, {"ids": ids} | pasts)
        steps.append(logits)
    return path, prompt, steps


def generate(run_tool, module, folder, prompt, tokens):
    """The logits of each call, and the trace's slices."""
    flags = [f"--module={module}", f"--trace={folder}/trace.json"]
    for step, ids in enumerate([prompt, *([token] for token in tokens[:-1])]):
        flags += ["--then"] * (step > 0)
        flags += [f"--input=1x{len(ids)}xi64={','.join(map(str, ids))}"]
        flags += [f"--output=@{folder}/{step}.npy"]
    run_tool("plait-run-module", *flags)
    logits = [np.load(folder / f"{step}.npy") for step in range(len(tokens))]
    events = json.loads((folder / "trace.json").read_text())["traceEvents"]
    return logits, [event for event in events if event["ph"] == "X"]


def check_that_caches_stay_put(slices, token_bytes, tokens):
    """`token_bytes` is what one token adds to all the caches together."""
    dispatches = [event for event in slices if event["cat"] == "dispatch"]
    assert len({event["pid"] for event in dispatches}) == 2
    # Doubling copies less than twice the final size, and a cache's first room comes from the host.
    # Activations and inputs make up the rest. A copy for each step would be `tokens` / 2 times.
    moved = sum(event["args"]["bytes"] for event in slices if event["cat"] == "transfer")
    print(f"{moved} bytes moved, for caches of {token_bytes * tokens} bytes")
    assert moved < 4 * token_bytes * tokens


def bytes_written_by_kernels(run_tool, folder, model, flags, past):
    """By all ops of one step at batch 1, in the program as it goes to code generation."""
    run_tool("plait-compile", model, *flags, "--stop-after=pack", "-o", folder / "packed.pir")
    text = (folder / "packed.pir").read_text()
    shapes = re.findall(r"= compute \w+\[(.*?)\] \(", text)
    shapes += [
        re.sub(r"\w+ < ", "", axes)
        for axes in re.findall(r"= update \S+\s+parallel\((.*?)\)\s", text)
    ]
    extents = {"batch": 1, "sequence": 1, "past": past}
    return sum(4 * np.prod(eval(f"[{shape}]", extents)) for shape in shapes)


def test_a_tiny_decoder_matches(
    run_tool, compile_model, device_flags, kind, tiny_decoder, tmp_path
):
    model, prompt, expected = tiny_decoder
    module = compile_model(model, "--state", *device_flags("cpu", kind), "--placement=pipeline")
    tokens = [step[0, -1].argmax() for step in expected]
    logits, slices = generate(run_tool, module, tmp_path, prompt, tokens)
    assert reference.worst_error(logits, expected) <= reference.TOLERANCE
    check_that_caches_stay_put(slices, 4 * WIDTH * 4, len(prompt) + len(tokens))


@pytest.mark.parametrize("flag", ["--placement=random:1", "--copy-before-write"])
def test_it_matches_however_it_is_compiled(
    run_tool, compile_model, device_flags, tiny_decoder, tmp_path, flag
):
    model, prompt, expected = tiny_decoder
    module = compile_model(model, "--state", *device_flags("cpu", "cpu"), "--device=cpu", flag)
    tokens = [step[0, -1].argmax() for step in expected]
    logits, _ = generate(run_tool, module, tmp_path, prompt, tokens)
    assert reference.worst_error(logits, expected) <= reference.TOLERANCE


@pytest.mark.parametrize("placement", ["pipeline", "random:1"])
def test_it_matches_on_three_ranks(
    run_tool, compile_model, mpirun, tiny_decoder, tmp_path, placement
):
    model, prompt, expected = tiny_decoder
    devices = ["--device=cpu,threads=1", "--device=cpu,threads=1,memory=private"] * 3
    module = compile_model(model, "--state", *devices, f"--placement={placement}")
    tokens = [step[0, -1].argmax() for step in expected]
    logits, _ = generate(partial(run_tool, prefix=mpirun(3)), module, tmp_path, prompt, tokens)
    assert reference.worst_error(logits, expected) <= reference.TOLERANCE


@pytest.mark.parametrize("arch", ["x86-64-v3", "x86-64-v4", "aarch64"])
def test_attention_multiplies_the_caches_where_they_lie(run_tool, tiny_decoder, tmp_path, arch):
    flags = ["--state", f"--device=cpu,arch={arch}"]
    short, long = (
        bytes_written_by_kernels(run_tool, tmp_path, tiny_decoder[0], flags, past)
        for past in (1000, 2000)
    )
    # Only the scores grow: a few numbers for each head, where one cache has WIDTH.
    assert 0 < long - short < 1000 * WIDTH * 4

    run_tool("plait-compile", tiny_decoder[0], *flags, f"--dump={tmp_path}", "-o", "/dev/null")
    schedules = [path.read_text() for path in tmp_path.glob("kernel*.schedule")]
    attentions = [text for text in schedules if re.search(r"dispatch: .*scores_0", text)]
    assert ["attention in one pass" in text for text in attentions] == [True]


@pytest.mark.slow
@pytest.mark.parametrize("memory", ["shared", "private"])
def test_gpt2_generates_what_pytorch_does(run_tool, compile_model, tmp_path, memory):
    folder = models.fetch_decoder()
    prompt, tokens = json.loads((folder / "tokens.json").read_text()).values()
    assert len(tokens) == 64

    flags = ["--state", *[f"--device=cpu,memory={memory}"] * 2, "--placement=pipeline"]
    module = compile_model(folder / "model.onnx", *flags)
    logits, slices = generate(run_tool, module, tmp_path, prompt, tokens)
    module.unlink()
    assert [step[0, -1].argmax() for step in logits] == tokens

    token_bytes = 24 * 768 * 4
    check_that_caches_stay_put(slices, token_bytes, len(prompt) + len(tokens))
    short, long = (
        bytes_written_by_kernels(run_tool, tmp_path, folder / "model.onnx", flags, past)
        for past in (100, 900)
    )
    print(f"kernels write {short} bytes at 100 cached tokens, and {long} at 900")
    assert long - short < 800 * token_bytes / 10
