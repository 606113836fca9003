import os
import pty
import sys
from pathlib import Path

import hetmr
import nbclient
import nbformat
import pytest


def test_a_plan_runs_from_a_file_or_a_dict():
    Path("q.yaml").write_text("problem: {kind: nqueens, size: 8}\nexpect: {solutions: 92}")
    assert hetmr.run("q.yaml").result["solutions"] == 92
    with pytest.raises(hetmr.RunError, match="352") as caught:
        hetmr.run("q.yaml", set={"problem.size": 9})
    assert caught.value.run.status == "complete"
    with pytest.raises(hetmr.PlanError, match="size"):
        hetmr.run({"problem": {"kind": "nqueens", "size": -1}})

    Path("s.sh").write_text("""echo '{"y": '$1'}'""")
    problem = {
        "kind": "command",
        "run": ["sh", "s.sh", "{x}"],
        "inputs": ["s.sh"],
        "table": "t.csv",
    }
    problem["each"] = {"grid": {"x": range(3), "id": ["007"]}}
    hetmr.run({"name": "sweep", "problem": problem})
    table = hetmr.load("runs/sweep-latest").table()
    assert table.to_dict("list") == {"id": ["007"] * 3, "x": [0, 1, 2], "y": [0, 1, 2]}
    with pytest.raises(hetmr.Error, match="was not made by hetmr.map"):
        hetmr.load("sweep").values()


def test_a_range_keeps_its_order_and_a_large_integer_its_digits():
    script = """[ $0 != 2 ] && echo '{"y": 115292150460684697'$0'}'"""
    problem = {"kind": "command", "run": ["sh", "-c", script, "{item}"], "table": "t.csv"}
    problem |= {"each": {"list": range(3, 0, -1)}, "max_failures": 1}
    table = hetmr.run({"problem": problem}).table()
    assert list(table["y"]) == [1152921504606846973, None, 1152921504606846971]


def test_loading_a_run_unpickles_nothing():
    class Loud:
        def __reduce__(self):
            return os.mkdir, (os.path.abspath("unpickled"),)

    hetmr.map(lambda x: Loud(), [1], out="r")
    os.rmdir("unpickled")
    run = hetmr.load("r")
    assert run.result["value"]["count"] == 1 and not os.path.exists("unpickled")
    run.values()
    assert os.path.exists("unpickled")


def test_a_terminal_gets_a_bar(monkeypatch):
    ours, theirs = pty.openpty()
    monkeypatch.setattr(sys, "stderr", open(theirs, "w"))
    hetmr.map(lambda x: __import__("time").sleep(0.5), range(2))
    assert "/2" in os.read(ours, 65536).decode()


def test_a_notebook_gets_a_bar_and_running_it_again_is_a_hit():
    cells = [
        "import hetmr, numpy, time\nscale = numpy.arange(3)",
        "def f(x):\n    time.sleep(0.3)\n    return scale * x",
        "print(hetmr.map(f, [1, 2], cache=True)[1], hetmr.load('f').summary['items_computed'])",
    ]
    for computed in (2, 0):
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(it) for it in cells])
        nbclient.NotebookClient(notebook, timeout=120).execute()
        outputs = notebook.cells[2].outputs
        assert outputs[-1].text == f"[0 2 4] {computed}\n"
        assert computed == 0 or any(it.output_type == "display_data" for it in outputs)
