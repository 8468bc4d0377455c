"""A small decoder with the names and the patterns of Hugging Face's exports."""

import numpy as np
import onnx
from harness import succeed
from onnx_harness import COMPILE, evaluate, noise, parse

WORDS, POSITIONS = 70, 300
_TEXT = """(int64[batch, sequence] input_ids, int64[batch, "past + sequence"] attention_mask,
    int64[batch, sequence] position_ids, float[batch, 2, past, 8] past_key_values_key,
    float[batch, 2, past, 8] past_key_values_value)
    => (float[] logits, float[] present_key, float[] present_value) {
    x = Gather(words, input_ids)
    squares = Mul(x, x) mean = ReduceMean(squares, last) padded = Add(mean, epsilon)
    root = Sqrt(padded) inverse = Reciprocal(root) normal = Mul(x, inverse)
    q_flat = MatMul(normal, to_q) q_split = Reshape(q_flat, heads)
    q = Transpose <perm = [0, 2, 1, 3]> (q_split)
    k_flat = MatMul(normal, to_k) k_split = Reshape(k_flat, heads)
    k = Transpose <perm = [0, 2, 1, 3]> (k_split)
    v_flat = MatMul(normal, to_v) v_split = Reshape(v_flat, heads)
    v = Transpose <perm = [0, 2, 1, 3]> (v_split)

    by_token = Gather(angles, position_ids) angle = Unsqueeze(by_token, one)
    cos = Cos(angle) sin = Sin(angle)
    low, high = Split <axis = 3, num_outputs = 2> (k) negated = Neg(high)
    turned = Concat <axis = 3> (negated, low)
    along = Mul(k, cos) across = Mul(turned, sin) rotated = Add(along, across)
    present_key = Concat <axis = 2> (past_key_values_key, rotated)
    present_value = Concat <axis = 2> (past_key_values_value, v)

    keys = Transpose <perm = [0, 1, 3, 2]> (present_key) products = MatMul(q, keys)
    counts = CumSum(attention_mask, scalar_one) count = Unsqueeze(counts, middle)
    position = Unsqueeze(position_ids, around) reach = Add(position, scalar_one)
    seen = LessOrEqual(count, reach) scores = Where(seen, products, lowest)
    weights = Softmax <axis = -1> (scores) mixed = MatMul(weights, present_value)
    by_head = Transpose <perm = [0, 2, 1, 3]> (mixed) joined = Reshape(by_head, flat)
    sum = Add(x, joined) logits = MatMul(sum, to_words)
}"""


def save_decoder(seed=0):
    model = parse(
        _TEXT,
        words=noise(WORDS, 16, seed=seed),
        to_words=noise(16, WORDS) / 4,
        angles=noise(POSITIONS, 8),
        **{f"to_{name}": noise(16, 16, seed=n) / 6 for n, name in enumerate("qkv")},
        epsilon=np.float32(1e-5),
        lowest=np.finfo("f").min,
        last=[-1],
        one=[1],
        scalar_one=1,
        middle=[1, 2],
        around=[1, 3],
        heads=[0, 0, 2, 8],
        flat=[0, 0, 16],
    )
    onnx.save(model, "model.onnx")


def compile_decoder():
    save_decoder()
    succeed(*COMPILE, "--context=12", "--dim=sequence=1..5", "--state-type=f16")


def some_tokens(count, seed=0):
    return np.random.default_rng(seed).integers(0, WORDS, (1, count))


def logits_of(tokens):
    """By ONNX's own evaluator, in one run with no past."""
    empty = np.zeros((1, 2, 0, 8), "f")
    inputs = {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "position_ids": np.arange(tokens.size)[None],
        "past_key_values_key": empty,
        "past_key_values_value": empty,
    }
    return evaluate(onnx.load("model.onnx"), inputs)["logits"]
