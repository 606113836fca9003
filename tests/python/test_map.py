import itertools
import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hetmr
import numpy
import pytest

ONE = [{"name": "a", "gpus": "none", "cpus": 1}]
# Its setup puts a host and an encrypted link between it and the engine, as ssh would.
FAR = {"name": "far", "gpus": "none", "cpus": 1, "setup": "true"}


def bare_node():
    """A node whose Python has neither hetmr nor cloudpickle."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    env = {"HETMR_PYTHON": os.path.abspath("bare/bin/python"), "PYTHONPATH": ""}
    return {**FAR, "env": env}


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("chunksize", [1, 4])
def test_values_come_back_in_order_and_as_they_were(chunksize):
    values = [None, True, 1, 1.0, -0.0, 1e300, 10**40, float("inf"), "", " 007 ", "[", "\ud800é\n"]
    values += [b"\0", (1, [2]), {"a": {3}}, Path("x"), 2j]
    back = hetmr.map(lambda x, y: x, values, itertools.count(), chunksize=chunksize, out="r")
    assert repr(back) == repr(values) == repr(hetmr.load("r").values())
    assert hetmr.map(abs, []) == []


def test_a_script_sends_closures_classes_and_its_modules_to_a_bare_node(script):
    Path("helper.py").write_text("def twice(x):\n    from pkg import deep\n    return deep.N * x")
    Path("pkg").mkdir()
    Path("pkg/deep.py").write_text("N = 2")
    Path("lab.yaml").write_text(f"\ufeff# ours\r\nnodes:\r\n- {json.dumps(bare_node())}\r\n")
    printed = script("""
        import dataclasses, helper
        @dataclasses.dataclass
        class Point:
            x: int
        class Odd(Exception):
            pass
        def shift(by):
            def work(point):
                if point.x % 2:
                    raise Odd(point.x)
                return Point(helper.twice(point.x) + by), hetmr.seed() >= 0
            return work
        even, odd = hetmr.map(shift(1), [Point(2), Point(3)], nodes="lab.yaml", errors="return")
        print(even == (Point(5), True), type(odd) is Odd, odd.args)
    """)
    assert printed == "True True (3,)"


def test_large_values_travel_as_files_and_a_shared_one_once():
    shared, own = numpy.arange(1e6), [numpy.full(10**5, it % 3) for it in range(5)]
    pairs = [(shared, it) for it in own]
    back = hetmr.map(lambda pair: pair[0][:100000] + pair[1], pairs, nodes=[FAR], out="r")
    for values in (back, hetmr.load("r").values()):
        assert numpy.array_equal(values, [shared[:100000] + it for it in own])
    assert sum(it.stat().st_size for it in Path("r/inputs").rglob("*")) < 1.7 * shared.nbytes
    assert Path("r/journal.jsonl").stat().st_size < 20000


def test_init_runs_once_in_each_worker_and_paths_start_at_the_callers_folder():
    Path("n.txt").write_text("7")

    def load():
        with open("loads", "a") as file:
            file.write("x")
        return int(Path("n.txt").read_text())

    assert hetmr.map(lambda n, x: n * x, range(9), init=load, nodes=ONE) == list(range(0, 63, 7))
    assert Path("loads").read_text() == "x"
    read = hetmr.map(lambda it: Path(it).read_text(), ["n.txt"], inputs=["*.txt"], nodes=[FAR])
    assert read == ["7"]


@pytest.mark.parametrize("keys", [{}, {"chunksize": 3}, {"cache": True}])
def test_an_exception_comes_back_as_itself_with_its_item_and_traceback(keys):
    def work(x):
        return 6 // (x - 4)

    with pytest.raises(ZeroDivisionError) as caught:
        hetmr.map(work, range(6), nodes=ONE, **keys)
    assert "item 4 (4) on a-cpu of node a" in str(caught.value.__cause__)
    assert "return 6 // (x - 4)" in str(caught.value.__cause__)
    back = hetmr.map(work, [3, 4, 5], errors="return", **keys)
    assert (back[0], type(back[1]), back[2]) == (-6, ZeroDivisionError, 6)


def test_bad_input_names_the_node_the_item_and_the_cure():
    with pytest.raises(hetmr.PlanError, match=r"item 1 \(<unlocked.* cannot be pickled.*`init`"):
        hetmr.map(str, [0, threading.Lock()])
    with pytest.raises(hetmr.PlanError, match="^map has no keyword `timeot`.*`timeout`"):
        hetmr.map(str, [0], timeot="1s")
    for keys, words in [
        ({"n_jobs": 2}, "no keyword `n_jobs`; use nodes"),
        ({"ndigits": 2}, "^map has no keyword `ndigits`; .*functools.partial$"),
        ({"timeout": 5}, "^`problem.timeout` cannot be `5`: a duration needs a unit[^|]*$"),
        ({"inputs": ["absent.csv"]}, f"does not exist in {os.getcwd()}$"),
        ({"environment": {"pip": ["numpy"]}}, "is not a path"),
    ]:
        with pytest.raises(hetmr.PlanError, match=words):
            hetmr.map(str, [0], **keys)
    for function, words in [
        (lambda x: threading.Lock(), "its result cannot be pickled.*return plain data"),
        (lambda x: __import__("absent"), "no module 'absent'.*environment="),
        (lambda x: os.kill(os.getpid(), 9), "SIGKILL.*memory"),
        (lambda x: os.kill(os.getpid(), 11), "SIGSEGV.*PYTHONFAULTHANDLER"),
    ]:
        with pytest.raises(hetmr.WorkerError, match=rf"item 0 \(5\) on a-cpu of node a.*{words}"):
            hetmr.map(function, [5], nodes=ONE)


def test_a_failure_names_its_exception_and_keeps_no_secret(monkeypatch):
    def work(x):
        raise ValueError("bad " + os.environ["TOKEN"])

    monkeypatch.setenv("TOKEN", "open-sesame")
    with pytest.raises(hetmr.RemoteError, match=r"ValueError: bad \*\*\*"):
        hetmr.map(work, [5], secrets=["TOKEN"], on_end=["touch", "ended"], out="r")
    log = Path("r/logs/segment-0.log").read_text()
    assert "reported an error: ValueError: bad *** (given [5])" in log and "pickle" not in log
    assert Path("ended").exists()


def test_another_version_of_python_is_caught_before_it_unpickles(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(hetmr.WorkerError) as caught:
        patch.setattr("hetmr._project.VERSION", "3.99")
        hetmr.map(lambda x: x, [1], nodes=[FAR])
    assert caught.match("of node far.*is from Python 3.99; put python3.99 on that node's PATH")


def test_a_retry_gets_its_checkpoint():
    def work(x):
        saved = hetmr.checkpoint() / "saved"
        if not saved.exists():
            saved.write_text(str(x))
            os.kill(os.getpid(), 9)
        return saved.read_text()

    assert hetmr.map(work, range(3), retries=1, nodes=ONE) == ["0", "1", "2"]


def test_as_completed_yields_early_and_closing_it_stops_the_run():
    nodes = [{"gpus": "none", "cpus": 2}]
    results = hetmr.as_completed(lambda x: time.sleep(x) or x, [1000, 0], nodes=nodes, out="r")
    assert next(results) == (1, 0)
    results.close()
    assert hetmr.load("r").status == "stopped"
    assert os.listdir("tmp") == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_stops_the_run_which_can_be_resumed(number):
    Path("main.py").write_text("""import hetmr, os, signal, time
# A suite that a script started with `&` inherits SIGINT as ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
def work(x):
    open("pid", "w").write(str(os.getpid()))
    while not os.path.exists("go"):
        time.sleep(0.02)
    return x + 1
hetmr.map(work, [1], out="r")""")
    process = subprocess.Popen([sys.executable, "main.py"], stderr=subprocess.PIPE)
    eventually(lambda: Path("pid").exists() and Path("pid").read_text())
    process.send_signal(number)
    assert process.wait() != 0
    if number == signal.SIGINT:
        assert b"run `hetmr resume r`" in process.stderr.read()
        assert (hetmr.load("r").status, os.listdir("tmp")) == ("stopped", [])
    eventually(lambda: not Path("/proc", Path("pid").read_text()).exists())
    eventually(lambda: hetmr.load("r").status == "stopped")
    Path("go").touch()
    subprocess.run([hetmr._engine.binary(), "resume", "r"], check=True)
    assert hetmr.load("r").values() == [2]


def test_the_cache_holds_across_interpreters_and_misses_after_an_edit(script):
    def computed(before="", factor=2, scale=1, items="range(3)"):
        return script(f"""
            {before}
            import enum, helper
            class Mode(enum.Enum):
                ON = {scale}
                A, B, C = "abc"
            MODES = set(Mode)
            WORDS = set("some words in no order".split())
            def inner(x):
                return x * {factor} * Mode.ON.value + (x in {{"a", "b", "c"}})
            def work(x):
                return helper.plus(inner(x)) + len(WORDS) + (x in MODES)
            values = hetmr.map(work, {items}, cache=True, chunksize=2)
            print(hetmr.load("runs/work-latest").summary["items_computed"], values)
        """)

    Path("helper.py").write_text("def plus(x): return x")
    assert computed() == "3 [5, 7, 9]"
    assert computed(before="import json\n\n            unused = 1") == "0 [5, 7, 9]"
    assert computed(items="[2, 9, 0]") == "1 [9, 23, 5]"
    assert computed(factor=3) == "3 [5, 8, 11]"
    assert computed(scale=2) == "3 [5, 9, 13]"
    Path("helper.py").write_text("def plus(x): return x + 10")
    assert computed() == "3 [15, 17, 19]"


def test_a_map_shows_its_items_and_takes_an_edit_of_its_nodes_file():
    def work(point):
        while not os.path.exists("go"):
            time.sleep(0.02)
        return point["n"], os.environ["NODE"]

    def node(name):
        return f"- {{name: {name}, gpus: none, cpus: 1, env: {{NODE: {name}}}}}\n"

    def running():
        return hetmr._engine.output("show", "r") if Path("r/run.json").exists() else ""

    Path("lab.yaml").write_text(node("a"))
    with ThreadPoolExecutor() as pool:
        values = pool.submit(hetmr.map, work, [{"n": 1}, {"n": 2}], nodes="lab.yaml", out="r")
        try:
            eventually(lambda: r"[{\"n\": " in running())
            Path("lab.yaml").write_text(node("a") + node("b"))
            hetmr._engine.output("apply", "work")
            eventually(lambda: "on b-cpu" in running())
        finally:
            Path("go").touch()
    numbers, nodes = zip(*values.result())
    assert numbers == (1, 2) and set(nodes) == {"a", "b"}


def test_odd_calls_among_thousands_of_quick_ones_keep_their_places():
    def work(x, odd):
        if x != 4000:
            return x
        time.sleep(1.5 * (odd == "slow"))
        return {}[x] if odd == "raises" else bytes(100_000)

    for odd in ["slow", "large"]:
        values = hetmr.map(work, range(6000), [odd] * 6000, nodes=ONE)
        assert values == [*range(4000), bytes(100_000), *range(4001, 6000)]
    with pytest.raises(KeyError, match="4000"):
        hetmr.map(work, range(6000), ["raises"] * 6000, nodes=ONE)


def test_an_exception_is_not_cached():
    def work(x):
        return Path(x).read_text()

    assert type(hetmr.map(work, ["a"], cache=True, errors="return")[0]) is FileNotFoundError
    Path("a").write_text("there")
    assert hetmr.map(work, ["a"], cache=True, errors="return") == ["there"]


def test_cached_functions_pools_and_nested_classes_of_a_script_work(script):
    Path("helper.py").write_text(
        "import functools\nN = 1\n@functools.cache\ndef plus(x): return x + N"
    )
    printed = script("""
        import functools, multiprocessing, os, warnings, helper
        @functools.lru_cache(None)
        def fib(n):
            return n if n < 2 else fib(n - 1) + fib(n - 2)
        def square(x):
            return x * x
        class Outer:
            class Inner:
                pass
        def work(n):
            with multiprocessing.get_context("fork").Pool(1) as pool:
                return fib(n), pool.map(square, [n]), Outer.Inner()
        os.chdir("tmp")
        [(number, squares, inner)] = hetmr.map(work, [20])
        print(number, squares, isinstance(inner, Outer.Inner), hetmr.map(helper.plus, [1]))
        helper.N = 2
        with warnings.catch_warnings(record=True) as caught:
            hetmr.map(helper.plus, [1])
        print(str(caught[0].message).split(",")[0])
    """)
    assert printed == "6765 [400] True [2]\nhelper.N has another value here"


def test_a_shared_array_cannot_be_changed():
    with pytest.raises(ValueError, match="read-only"):
        hetmr.map(lambda array: array.fill(1), [numpy.zeros(5000)] * 2)


def test_a_module_finds_the_files_beside_it_and_keeps_what_it_writes_there(script):
    Path("data").mkdir()
    Path("data/a.csv").write_text("1")
    Path("helper.py").write_text("""from pathlib import Path
def copy(name):
    here = Path(__file__).parent
    return (here / name).write_text((here / "data/a.csv").read_text())""")
    printed = script("""
        import helper
        print(hetmr.map(helper.copy, ["b"]))
        try:
            hetmr.map(helper.copy, ["c"], inputs=["data"])
        except hetmr.WorkerError as error:
            print("from the current folder" in str(error))
    """)
    assert (printed, Path("b").read_text()) == ("[1]\nTrue", "1")


def test_workers_draw_their_own_random_numbers_or_the_caller_is_warned(script):
    printed = script("""
        import warnings, numpy
        from random import random
        from numpy.random import normal
        own = numpy.random.default_rng(0)
        with warnings.catch_warnings(record=True) as caught:
            draws = [hetmr.map(lambda x: (random(), normal()), [0])[0] for _ in range(2)]
            hetmr.map(lambda it: it.random(), own.spawn(2))
            print(len({*draws[0], *draws[1]}), len(caught))
            hetmr.map(lambda x: own.random(), [0])
        print(str(caught[0].message).split(" that ")[0])
    """)
    assert printed == "4 0\n<lambda> uses a Generator"


def test_each_call_of_a_chunk_has_its_own_checkpoint():
    def work(x):
        saved = hetmr.checkpoint() / "saved"
        if not saved.exists():
            saved.write_text(str(x))
        return int(saved.read_text())

    assert hetmr.map(work, range(6), chunksize=3) == list(range(6))


@pytest.mark.parametrize("padding", [0, 20_000])
def test_a_failure_among_cached_calls_names_its_own_item(padding):
    def work(x, _):
        return 1 / (x - 7)

    keys = {"cache": True, "chunksize": 9}
    hetmr.map(work, range(1, 7), (bytes(padding) for _ in range(6)), **keys)
    with pytest.raises(ZeroDivisionError) as caught:
        hetmr.map(work, range(9), (bytes(padding) for _ in range(9)), **keys)
    assert "item 7 (7, " in str(caught.value.__cause__)


def test_a_local_class_comes_back_as_itself_with_the_cache():
    class Point:
        pass

    class Odd(Exception):
        pass

    def work(x):
        if x % 2:
            raise Odd
        return Point()

    for _ in range(2):
        values = hetmr.map(work, [0, 1], cache=True, errors="return")
        assert [type(it) for it in values] == [Point, Odd]


def test_mistakes_after_the_start_say_what_to_do(script):
    with pytest.raises(AttributeError, match="maps cannot be nested"):
        hetmr.map(lambda x: hetmr.map(abs, [x]), [1])
    script("""
        class Point:
            pass
        hetmr.map(lambda x: Point(), [1], out="r")
    """)
    with pytest.raises(hetmr.Error, match="'Point'; define or import the classes"):
        hetmr.load("r").values()
    with pytest.raises(hetmr.PlanError, match="run `hetmr resume` to continue it.*another `out`"):
        hetmr.map(abs, [1], out="r")


def test_a_module_that_extends_the_path_still_imports_the_copies(script):
    Path("helper.py").write_text("N = 1")
    Path("work.py").write_text("""import os, sys
sys.path.insert(0, os.path.dirname(__file__))
def f(x):
    open("helper.py", "w").write("N = 222")
    import helper
    return helper.N""")
    assert script("import work; print(hetmr.map(work.f, [0]))") == "[1]"


@pytest.mark.parametrize("cache", [False, True])
def test_a_result_does_not_change_the_callers_class(script, cache):
    printed = script(f"""
        SCALE = 1
        def make():
            class Scaled:
                def get(self):
                    return SCALE
            return Scaled
        kind = make()
        [back] = hetmr.map(lambda x: kind(), [0], cache={cache})
        SCALE = 10
        print(back.get(), kind().get())
    """)
    assert printed == "10 10"
