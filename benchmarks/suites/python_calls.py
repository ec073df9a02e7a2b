"""Times a Python call of a one-dispatch function, beside ONNX Runtime.

The model is one 4×4 matrix product, whose operands are inputs. Both runtimes have their default
settings, take turns in one process, and have their results checked. A time is the median of the
rounds' means. In the last two rows each call has other arrays than the one before.
"""

import itertools
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx.parser
import onnxruntime
import plait

from benchmarks import suite

MODEL = """<ir_version: 8, opset_import: ["" : 17]>
product (float[4, 4] x, float[4, 4] w) => (float[4, 4] y) { y = MatMul(x, w) }
"""
ROW = "{:<30} {:>6} {:>6}  {}"
MOST = 0.5


def timer_of(call: Callable[[], Any], seconds: float) -> Callable[[], float]:
    count = max(1, round(seconds * 1000 / timeit.timeit(call, number=1000)))
    return lambda: timeit.timeit(call, number=count) / count


def main() -> None:
    options = suite.make_parser("python", __doc__, rounds=15, seconds=0.03).parse_args()
    model = onnx.parser.parse_model(MODEL).SerializeToString()
    x, w = np.arange(32, dtype=np.float32).reshape(2, 4, 4)
    feed = {"x": x, "w": w}
    theirs, ours = onnxruntime.InferenceSession(model), plait.InferenceSession(model)
    module = plait.compile(model)
    function = module.main
    feeds = itertools.cycle([{"x": x.copy(), "w": w.copy()} for _ in range(2)])
    races: list[dict[str, Callable[[], Any]]] = [
        {
            "ONNX Runtime: session.run": lambda: theirs.run(None, feed)[0],
            "Plait: function(x, w)": lambda: function(x, w),
            "Plait: module(x, w)": lambda: module(x, w),
            "Plait: session.run": lambda: ours.run(None, feed)[0],
        },
        {
            "ONNX Runtime: other arrays": lambda: theirs.run(None, next(feeds))[0],
            "Plait: other arrays": lambda: function(next(feeds)),
        },
    ]
    calls = races[0] | races[1]
    for call in calls.values():
        np.testing.assert_array_equal(call(), x @ w)
    timers = {name: timer_of(call, options.seconds) for name, call in calls.items()}
    times = suite.take_turns(timers, options.rounds)

    suite.print_conditions(options)
    print(ROW.format("", "µs", "share", "target"))
    for peer, *others in races:
        print(ROW.format(peer, f"{times[peer] * 1e6:.2f}", "", "").rstrip())
        for name in others:
            share = times[name] / times[peer]
            target = suite.at_most(MOST, share)
            print(ROW.format(name, f"{times[name] * 1e6:.2f}", f"{share:.2f}", target))


if __name__ == "__main__":
    main()
