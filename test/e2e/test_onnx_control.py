"""Functions, branches and loops, whether the compiler or each run decides them."""

import threading

import numpy as np
import pytest
from harness import inspect, refuse, run_plan, succeed
from onnx_harness import COMPILE, check, evaluate, noise, save
from sizes_harness import assert_same, check_each, nncc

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
    check_each([{"x": X, "flag": np.array(flag)} for flag in (True, False, True)])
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


def test_branches_share_their_bytes_and_may_differ_in_size():
    def arena(other):
        text = f"""(float[n, 64] x) => (float[] y) {{
            total = ReduceSum <keepdims = 0> (x)
            flag = Greater(total, zero)
            z = If(flag) <
                then_branch = yes () => (float[] a) {{
                    p = MatMul(x, w) q = Softmax <axis = 0> (p) a = ReduceMax(q, one) }},
                else_branch = no () => (float[] b) {{ {other} }}>
            y = Neg(z)
        }}"""
        save(text, zero=np.float32(0), w=noise(64, 640) / 8, one=[1], none=[0])
        check_each(
            [{"x": sign * np.abs(noise(n, 64))} for n in (3, 50) for sign in (1, -1)],
            "--dim=n=1..50",
            "--threads=1",
        )
        return inspect()["arena_bytes"]

    heavy = (
        "r = MatMul(x, w) s = Softmax <axis = 0> (r) t = ReduceMax(s, one) b = ReduceMax(t, none)"
    )
    assert arena(heavy) < 1.2 * arena("b = ReduceMax(x)")


def test_a_branch_that_cannot_work_fails_only_the_runs_that_take_it():
    branch = BRANCH.replace("Neg(e)", "MatMul(e, e)")
    save(f"(float[2, 3] x, bool flag) => (float[2, 3] y) {{ e = Exp(x) {branch} }}", w=noise(3))
    assert "else_branch will fail" in check_each([{"x": X, "flag": np.array(True)}]).stderr
    with pytest.raises(nncc.DataError, match="node 'choice'"):
        nncc.load("model.plan").run({"x": X, "flag": False})


def save_doubling(trips="count"):
    """Keeps each value, both as a stacked output and by growing a carried one."""
    text = f"""(float[2, 3] x, float limit) => (float[] y, float[] grown, float[] seen) {{
        [culprit] y, grown, seen = Loop({trips}, yes, x, x) <
            body = step (int64 i, bool going, float[2, 3] old, float[?, 3] past)
                => (bool goes, float[2, 3] new, float[?, 3] longer, float[2, 3] each) {{
                new = Add(old, old)
                longer = Concat <axis = 0> (past, new)
                number = Cast <to = 1> (i)
                each = Add(new, number)
                top = ReduceMax <keepdims = 0> (new)
                goes = Less(top, limit)
            }}>
    }}"""
    save(text, count=20, yes=True)


def doubling(inputs, most=20):
    steps = [inputs["x"]]
    while len(steps) == 1 or (len(steps) <= most and steps[-1].max() < inputs["limit"]):
        steps.append(2 * steps[-1])
    seen = np.stack([step + number for number, step in enumerate(steps[1:])])
    return {"y": steps[-1], "grown": np.concatenate(steps), "seen": seen}


def up_to(*limits):
    return [{"x": X, "limit": np.float32(limit)} for limit in limits]


def test_a_loop_stops_by_its_data_or_its_count():
    save_doubling()
    check_each(up_to(100, 0, 1e30, 9), oracle=doubling)


def test_a_loop_on_a_gpu(stand_in):
    save_doubling()
    succeed(*COMPILE, "--target=cuda")
    assert_same(run_plan(*up_to(100)), doubling(*up_to(100)))


def test_a_loop_that_keeps_something_of_every_trip_needs_a_bound():
    save_doubling(trips='""')
    refuse(*COMPILE, saying=["node 'culprit'", "--bound"])
    check_each(up_to(100, 0), "--bound=30", oracle=doubling)
    with pytest.raises(nncc.DataError, match=r"node 'culprit'.* bound of 30.* --bound 'culprit=N'"):
        nncc.load("model.plan").run(*up_to(1e30))


def test_another_thread_cancels_an_endless_loop():
    text = """(float x) => (float y) {
        y = Loop("", yes, x) <
          body = step (int64 i, bool going, float old) => (bool goes, float new) {
            new = Mul(old, half)
            goes = Greater(new, half)
        }>
    }"""
    save(text, yes=True, half=np.float32(0.5))
    instance, has_ended = nncc.compile("model.onnx").instance(), threading.Event()

    def keep_cancelling():
        while not has_ended.wait(0.02):
            instance.cancel()

    canceller = threading.Thread(target=keep_cancelling)
    canceller.start()
    try:
        with pytest.raises(nncc.Cancelled):
            instance.run(np.float32(np.inf))
    finally:
        has_ended.set()
        canceller.join()
    assert instance.run(np.float32(3))["y"] == 0.375


def test_a_loop_fills_a_sequence():
    text = """(float[n, 3] x) => (float[] y) {
        count = Shape <end = 1> (x)
        trips = Squeeze(count)
        none = SequenceEmpty()
        all = Loop(trips, "", none) <
            body = step (int64 i, bool going, seq(float[3]) old) => (bool goes, seq(float[3]) new) {
                goes = Identity(going)
                row = Gather(x, i)
                twice = Add(row, row)
                new = SequenceInsert(old, twice)
            }>
        y = ConcatFromSequence <axis = 0> (all)
    }"""
    save(text)
    rows = [{"x": noise(n, 3)} for n in (4, 0, 1, 9)]
    check_each(rows, "--dim=n=0..9", oracle=lambda inputs: {"y": 2 * inputs["x"].ravel()})


@pytest.mark.parametrize("length", ["5", "1..40"])
def test_a_scan_in_both_directions(length):
    text = """(float[3] start, float[n, 3] x) => (float[] last, float[] y) {
        last, y = Scan <num_scan_inputs = 2, scan_input_directions = [0, 1], scan_output_axes = [1],
            body = step (float[3] old, float[3] ahead, float[3] back)
              => (float[3] new, float[3] out) {
                product = Mul(ahead, back)
                new = Add(old, product)
                out = Sub(new, ahead)
            }> (start, x, x)
    }"""
    save(text)

    def scanned(inputs):
        sums = inputs["start"] + np.cumsum(inputs["x"] * inputs["x"][::-1], 0)
        return {"last": sums[-1], "y": (sums - inputs["x"]).T}

    check_each([{"start": noise(3), "x": noise(5, 3)}], f"--dim=n={length}", oracle=scanned)


@pytest.mark.parametrize(("operator", "gates"), [("LSTM", 4), ("GRU", 3)])
@pytest.mark.parametrize("steps", ["300", "1..300"])
def test_a_long_recurrent_layer_is_a_loop(operator, gates, steps):
    text = f"""(float[steps, 1, 5] x) => (float[] y, float[] last) {{
        y, last = {operator} <hidden_size = 8> (x, w, r)
    }}"""
    model = save(text, w=noise(1, gates * 8, 5) / 3, r=noise(1, gates * 8, 8) / 3)
    succeed(*COMPILE, f"--dim=steps={steps}")
    assert len(inspect()["entries"][0]["steps"]) < 30
    for count in {int(steps.split("..")[0]), 300}:
        assert_same(run_plan({"x": noise(count, 1, 5)}), evaluate(model, {"x": noise(count, 1, 5)}))


def test_a_refusal_names_the_node_and_the_cut_works():
    nodes = "m = ReduceMax <keepdims = 0> (e) i = Cast <to = 7> (m) [culprit] y = CumSum(e, i)"
    save(f"(float[2, 3] x) => (float[?, ?] y) {{ [before] e = Exp(x) {nodes} }}")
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
