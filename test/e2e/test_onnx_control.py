"""Functions, branches and loops, which are resolved while compiling or else refused."""

import numpy as np
import pytest
from harness import refuse
from onnx_harness import COMPILE, check, noise, save

X = noise(2, 3)
LOCAL = '<domain: "local", opset_import: ["": 18, "local": 1]>'
BRANCH = """[choice] y = If(flag) <
    then_branch = yes () => (float[2, 3] a) { a = Add(e, w) },
    else_branch = no () => (float[2, 3] b) { b = Neg(e) }>"""


def leaky(x, slope):
    return np.where(x < 0, slope * x, x)


def test_functions_pass_on_attributes_and_defaults():
    save(f"""(float[2, 3] x) => (float[2, 3] given, float[2, 3] default, float[2, 3] absent) {{
            given = local.Twice <slope = 0.5> (x)
            default = local.Twice(x)
            absent = local.Leak(x)
        }}
        {LOCAL} Twice <slope: float = 0.25> (x) => (y) {{
            given = local.Leak <rate: float = @slope> (x)
            y = local.Leak <rate: float = @slope> (given)
        }}
        {LOCAL} Leak <rate> (x) => (y) {{ y = LeakyRelu <alpha: float = @rate> (x) }}""")
    expected = {"given": leaky(X, 0.5**2), "default": leaky(X, 0.25**2), "absent": leaky(X, 0.01)}
    check({"x": X}, expected)


def test_a_function_with_an_input_left_out():
    text = f"""(float[2, 3] x) => (float[2, 3] y) {{ y = local.Bound(x, low) }}
        {LOCAL} Bound (x, low, high) => (y) {{ y = Clip(x, low, high) }}"""
    save(text, low=np.float32(0.25))
    check({"x": X}, {"y": np.maximum(X, 0.25)})


@pytest.mark.parametrize(
    ("body", "phrase"),
    [
        ("local.Inner(x)", "without end"),
        ("StringSplit(x)", "StringSplit is not supported"),
        ("Add(x, w)", "'w'"),
    ],
)
def test_a_fault_in_a_function_names_its_caller(body, phrase):
    text = f"""(float[2, 3] x) => (float[2, 3] y) {{ [block] y = local.Inner(x) }}
        {LOCAL} Inner (x) => (y) {{ y = {body} }}"""
    save(text, w=X)
    refuse(*COMPILE, saying=["node 'block'", phrase])


@pytest.mark.parametrize("size", [6, 7])
def test_a_branch_on_a_shape(size):
    text = f"""(float[2, 3] x) => (float[2, 3] y) {{
        e = Exp(x)
        count = Size(x)
        flag = Equal(count, size)
        {BRANCH}
    }}"""
    save(text, size=size, w=noise(3))
    check({"x": X}, {"y": np.exp(X) + noise(3) if size == X.size else -np.exp(X)})


def test_the_other_branch_need_not_be_supported():
    branch = BRANCH.replace("Neg", "StringSplit")
    text = f"(float[2, 3] x) => (float[2, 3] y) {{ e = Exp(x) {branch} }}"
    save(text, flag=True, w=noise(3))
    check({"x": X}, {"y": np.exp(X) + noise(3)})


def test_a_branch_on_an_input():
    save(f"(float[2, 3] x, bool flag) => (float[2, 3] y) {{ e = Exp(x) {BRANCH} }}", w=noise(3))
    refuse(*COMPILE, saying=["node 'choice'", "--output", "--constant flag=FILE.npy"])
    np.save("flag.npy", False)
    check({"x": X}, {"y": -np.exp(X)}, "--constant", "flag=flag.npy")


@pytest.mark.parametrize(("trips", "limit"), [(3, 1000), (1000, 8)])
def test_a_constant_loop_stops_by_count_or_condition(trips, limit):
    text = """(float[2, 3] x) => (float[2, 3] y) {
        last, powers = Loop(trips, yes, one) <
            body = step (int64 i, bool going, float old) => (bool goes, float new, float seen) {
                new = Add(old, old)
                goes = Less(new, limit)
                seen = Identity(old)
            }>
        scaled = Mul(x, powers)
        y = Add(scaled, last)
    }"""
    save(text, trips=trips, yes=True, one=np.float32(1), limit=np.float32(limit))
    check({"x": X}, {"y": X * [1, 2, 4] + 8})


def loop(start="w", addend="w", is_counted=True):
    return f"""[culprit] y = Loop({"count" if is_counted else '""'}, yes, {start}) <
        body = step (int64 i, bool going, float[2, 3] old) => (bool goes, float[2, 3] new) {{
            goes = Identity(going)
            new = Add(old, {addend})
        }}>"""


@pytest.mark.parametrize(
    "nodes",
    [
        pytest.param(loop(start="e"), id="loop from data"),
        pytest.param(loop(addend="e"), id="loop that reads data"),
        pytest.param(loop(is_counted=False), id="endless loop"),
        pytest.param("[culprit] y = Scan <num_scan_inputs = 1> (e)", id="Scan"),
        pytest.param("[culprit] y = NonZero(e)", id="NonZero"),
        pytest.param("[culprit] y = Unique(e)", id="Unique"),
        pytest.param("i = ArgMax <keepdims = 0> (e) [culprit] y = Expand(w, i)", id="Expand"),
        pytest.param("m = ReduceMax <keepdims = 0> (e) [culprit] y = Range(m, m, m)", id="Range"),
    ],
)
def test_a_refusal_names_the_node_and_the_cut_works(nodes):
    text = f"(float[2, 3] x) => (float[?, ?] y) {{ [before] e = Exp(x) {nodes} }}"
    save(text, w=X, count=3, yes=True)
    refuse(*COMPILE, saying=["node 'culprit'", "--output"])
    check({"x": X}, {"e": np.exp(X)}, "--output", "before")


def test_unsupported_operators_are_listed_together():
    save("""(float[2, 3] x) => (float[?] y) {
        [first] a = StringSplit(x)
        [second] b = StringSplit(a)
        [unread] c = Unique(b)
        [custom] y = local.Mystery(b)
    }""")
    phrases = ["StringSplit: node 'first' and 1 more", "local.Mystery: node 'custom'"]
    assert "unread" not in refuse(*COMPILE, saying=phrases)
