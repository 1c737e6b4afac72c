"""--resume continues a run only while all the code that it loaded is unchanged."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import opsweep

COMMAND = Path(__file__).parents[2] / "build/opsweep"


@pytest.fixture
def run(opsweep_json):
    """The status of a case, and whether it was resumed."""

    def run(backend, case="neg shape=3", *options):
        _, (result,) = opsweep_json("run", case, "--backend", backend, "--resume", *options)
        return result["status"], "resumed" in result

    return run


def compile_library(path, source, *options):
    command = ["cc", "-shared", "-fPIC", f"-I{opsweep.get_include()}", "-o", path, "-xc", "-"]
    subprocess.run([*command, *options], input=source, text=True, check=True)


@pytest.mark.parametrize(
    "source",
    [
        "from helper import SIGN\nneg = lambda x: SIGN * x",
        "def neg(x):\n import importlib\n return importlib.import_module('helper').SIGN * x",
        "def neg(x):\n return eval(open('helper.py').read()[7:]) * x",
    ],
    ids=["imported", "imported by a call", "read"],
)
def test_an_edit_to_a_module_even_within_the_second(backend_file, tmp_path, run, source):
    backend, helper = backend_file(source), tmp_path / "helper.py"
    helper.write_text("SIGN = -1")
    os.utime(helper, (1000.1, 1000.1))
    assert run(backend) == ("pass", False)
    os.utime(helper, (1000.2, 1000.2))
    assert run(backend) == ("pass", True)
    helper.write_text("SIGN = +1")
    os.utime(helper, (1000.9, 1000.9))
    for cache in tmp_path.glob("__pycache__/*"):
        os.utime(cache, (1000.5, 1000.5))
    assert run(backend) == ("fail", False)


def test_a_module_that_only_ranks_import_and_the_message(backend_file, tmp_path, python):
    source = "launch = 'ranks'\ndef broadcast(x, **_):\n import helper\n return x"
    command = ["-m", "opsweep", "run", "broadcast mesh=1", "--backend", backend_file(source)]
    for text in ("", "edited = True"):
        (tmp_path / "helper.py").write_text(text)
        printed = python(*command, "--resume").stdout
    assert f"not resuming, since {tmp_path}/helper.py has changed" in printed


def test_a_copy_of_the_backend_beside_another_module(tmp_path, run):
    for sign, status in ((-1, "pass"), (1, "fail")):
        folder = tmp_path / status
        folder.mkdir()
        (folder / "helper.py").write_text(f"SIGN = {sign}")
        (folder / "mine.py").write_text("def neg(x):\n from helper import SIGN\n return SIGN * x")
        assert run(folder / "mine.py") == (status, False)


def test_a_library_that_a_call_loads_and_crashes_in(backend_file, tmp_path, run):
    backend = backend_file("import ctypes\nneg = lambda x: ctypes.CDLL('./sign.so').sign() * x")
    compile_library(tmp_path / "sign.so", "int sign(void) { return *(volatile int*)8; }")
    assert [run(backend), run(backend)] == [("fail", False), ("fail", True)]
    compile_library(tmp_path / "sign.so", "int sign(void) { return -1; }")
    assert run(backend) == ("pass", False)


def test_a_library_that_is_built_on_every_start(backend_file, tmp_path, run):
    backend = backend_file("""
        import ctypes, subprocess, tempfile
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(["cc", "-shared", "-o", f"{folder}/sign.so", "sign.c"])
            library = ctypes.CDLL(f"{folder}/sign.so")
        neg = lambda x: library.sign() * x
        """)
    (tmp_path / "sign.c").write_text("int sign(void) { return -1; }")
    assert [run(backend), run(backend)] == [("pass", False), ("pass", True)]
    (tmp_path / "sign.c").write_text("int sign(void) { return 1; }")
    assert run(backend) == ("fail", False)


def test_a_library_that_a_plug_in_links(tmp_path, run):
    plugin = """
        #include <opsweep/backend.h>
        int sign(void);
        static int run(const OpsweepCall* call, char* message) {
          const float* x = call->inputs[0]->dl->data;
          for (int i = 0; i < 3; ++i) ((float*)call->outputs[0]->dl->data)[i] = sign() * x[i];
          return OPSWEEP_OK;
        }
        static OpsweepBackend table = {1, sizeof table, "linked", .run = run};
        const OpsweepBackend* opsweep_backend(void) { return &table; }
        """
    library, backend = tmp_path / "libsign.so", tmp_path / "plugin.so"
    compile_library(library, "int sign(void) { return -1; }")
    compile_library(backend, plugin, "-xnone", library)
    assert [run(backend), run(backend)] == [("pass", False), ("pass", True)]
    compile_library(library, "int sign(void) { return 1; }")
    assert run(backend) == ("fail", False)


def test_another_build_of_the_native_kernels(tmp_path):
    def is_resumed(command):
        arguments = [command, "run", "neg shape=3", "--resume", "--format=json"]
        return "resumed" in json.loads(subprocess.check_output(arguments, cwd=tmp_path))

    copy = Path(shutil.copy(COMMAND, tmp_path))
    assert [is_resumed(COMMAND), is_resumed(copy)] == [False, True]
    with copy.open("ab") as file:
        file.write(b"rebuilt")
    assert not is_resumed(copy)


@pytest.mark.parametrize(
    "read", ["os.environ.get('FAST') == '1'", "os.getenv('FAST')", "'FAST' in os.environ"]
)
def test_a_variable_that_the_backend_reads(backend_file, monkeypatch, run, read):
    backend = backend_file(f"import os\ndef neg(x): return x if {read} else -x")
    assert run(backend) == ("pass", False)
    monkeypatch.setenv("UNREAD", "1")
    assert run(backend) == ("pass", True)
    monkeypatch.setenv("FAST", "1")
    assert run(backend) == ("fail", False)
