import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import hetmr
import pytest

TWO = [{"name": name, "gpus": "none", "cpus": 1} for name in "ab"]


@pytest.fixture(autouse=True)
def with_uv(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")


def wheel(number):
    """Writes a package of one number, and a requirements file that names it through another."""
    with zipfile.ZipFile("tiny-1-py3-none-any.whl", "w") as file:
        file.writestr("tiny.py", f"N = {number}")
        file.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        file.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        file.writestr("tiny-1.dist-info/RECORD", "")
    Path("more.txt").write_text("./tiny-1-py3-none-any.whl\n")
    Path("requirements.txt").write_text("-r more.txt\n")


def leg(run):
    return json.loads(Path(run, "run.json").read_text())["legs"][0]


def test_pip_is_built_once_a_machine_and_again_when_its_files_change():
    def run(out):
        keys = {"environment": {"pip": "requirements.txt"}, "inputs": ["more.txt", "*.whl"]}
        values = hetmr.map(lambda x: __import__("tiny").N, range(4), nodes=TWO, out=out, **keys)
        return set(values), sum("has built" in it for it in leg(out)["notices"])

    wheel(1)
    assert (run("r"), run("s")) == (({1}, 1), ({1}, 0))
    python, tiny = leg("r")["environments"][0]["versions"]
    assert python.startswith("Python 3.") and tiny.startswith("tiny")
    wheel(2)
    assert run("t") == ({2}, 1)


def test_another_environment_misses_the_cache():
    keys = {"environment": {"pip": "requirements.txt"}, "inputs": ["more.txt", "*.whl"]}
    wheel(1)
    computed = []
    for comment in ("", "", "# edited"):
        Path("requirements.txt").write_text(f"-r more.txt\n{comment}")
        assert hetmr.map(lambda x: __import__("tiny").N, [0], cache=True, **keys) == [1]
        computed.append(hetmr.load("runs/map-latest").summary["items_computed"])
    assert computed == [1, 0, 1]


def test_a_failed_build_shows_the_installers_words():
    Path("requirements.txt").write_text("./absent-1-py3-none-any.whl")
    with pytest.raises(hetmr.PlanError, match="(?s)the installer says.*absent-1-py3-none-any"):
        hetmr.map(abs, [1], environment={"pip": "requirements.txt"})
    with pytest.raises(hetmr.PlanError, match="exactly one"):
        hetmr.map(abs, [1], environment={"pip": "requirements.txt", "container": "x"})


def test_machines_that_differ_bring_a_notice():
    Path("requirements.txt").touch()
    nodes = [{**it, "env": {"HETMR_CACHE": os.path.abspath(it["name"])}} for it in TWO]
    keys = {"environment": {"pip": "requirements.txt"}, "nodes": nodes}
    # A call ends only once both agents have one.
    meet = "touch $0/met-$$; until [ $(ls $0/met-* | wc -l) -ge 2 ]; do sleep 0.1; done"

    def run(out):
        os.mkdir(folder := os.path.abspath(f"meet-{out}"))
        hetmr.map(lambda x: subprocess.call(["sh", "-c", meet, folder]), range(2), out=out, **keys)
        return [it for it in leg(out)["notices"] if "differ" in it]

    assert run("r") == []
    next(Path("b").glob("environments/*/versions")).write_text("Python 2.7\n")
    assert "b-cpu has Python 2.7" in run("s")[0]


@pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba")
def test_conda():
    Path("environment.yml").write_text("name: x\nchannels: [conda-forge]\ndependencies: [jq]\n")
    problem = {"kind": "command", "run": ["jq", "-nc", '{"n": (env.CONDA_PREFIX | length)}']}
    problem |= {"environment": {"conda": "environment.yml"}, "reduce": {"n": "sum"}}
    assert hetmr.run({"problem": problem}, out="r").result["n"] > 0
    assert any(it.startswith("jq-") for it in leg("r")["environments"][0]["versions"])


def image(runtime):
    """An image that has only busybox."""
    for folder in ("bin", "etc", "proc", "dev", "tmp"):
        Path("root", folder).mkdir(parents=True)
    shutil.copy(shutil.which("busybox"), "root/bin")
    for name in ("sh", "wc", "test"):
        os.symlink("busybox", f"root/bin/{name}")
    for name in ("etc/passwd", "etc/group", "inside"):
        Path("root", name).touch()
    if runtime == "apptainer":
        subprocess.run(["apptainer", "-s", "build", "box.sif", "root"], check=True)
        return os.path.abspath("box.sif")
    subprocess.run("tar -C root -c . | podman import -q - localhost/box", shell=True, check=True)
    return "localhost/box"


@pytest.mark.skipif("HETMR_TEST_CONTAINERS" not in os.environ, reason="run by with-containers")
@pytest.mark.parametrize("runtime", ["podman", "apptainer"])
def test_a_command_and_a_worker_run_in_a_container(runtime, monkeypatch):
    monkeypatch.setenv("HETMR_CONTAINER", runtime)
    monkeypatch.setenv("TOKEN", "sesame")
    Path("large").write_bytes(bytes(5 << 20))
    answer = """test -e /inside -a "$TOKEN" = sesame && echo '{"n": '$(wc -c <large)'}'"""
    problem = {"kind": "command", "items": 3, "inputs": ["large"], "secrets": ["TOKEN"]}
    problem |= {"environment": {"container": image(runtime)}, "reduce": {"n": "sum"}}
    once = ["sh", "-c", 'echo made >"{out}/{item}"; ' + answer]
    run = hetmr.run({"problem": {**problem, "run": once}}, out="r")
    assert (run.result, Path("r/outputs/2").read_text()) == ({"n": 15 << 20}, "made\n")
    assert " sha256:" in leg("r")["environments"][0]["versions"][0]
    worker = ["sh", "-c", f"while read line; do {answer} >&3; done"]
    assert (
        hetmr.run({"problem": {**problem, "run": worker, "persistent": True}}).result == run.result
    )

    saves = """test -e "$0/saved" && echo '{"n": 1}' && exit
        trap 'echo >"$0/saved"; exit 1' TERM; while :; do busybox sleep 0.1; done"""
    problem |= {"run": ["sh", "-c", saves, "{checkpoint}"], "items": 1}
    assert hetmr.run({"problem": {**problem, "timeout": "15s", "grace": "20s"}}).result == {"n": 1}
