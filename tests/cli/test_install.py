"""`cmake --install` gives a prefix that works wherever it is moved."""

import os
import re
import shutil
import subprocess

import pytest

PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(mine C CXX)
find_package(opsweep 0.1 REQUIRED)
add_library(plugin MODULE {root}/examples/plugin.c)
target_link_libraries(plugin PRIVATE opsweep::backend m)
add_executable(program program.cc)
target_link_libraries(program PRIVATE opsweep::kernels)
"""


def run(*words, **options):
    done = subprocess.run(words, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_command_the_kernels_and_the_header(opsweep, tmp_path):
    root, prefix = opsweep.sweeps.parent, tmp_path / "moved"
    run("cmake", "--install", opsweep.path.parent, "--prefix", tmp_path / "prefix")
    (tmp_path / "prefix").rename(prefix)
    assert str(root) not in "".join(each.read_text() for each in prefix.rglob("*.cmake"))

    (tmp_path / "CMakeLists.txt").write_text(PROJECT.format(root=root))
    program = re.search(
        r"```cpp\n(.*?)```", (root / "docs/reference/tensors.md").read_text(), re.DOTALL
    )
    (tmp_path / "program.cc").write_text(program[1])
    run("cmake", "-GNinja", "-Bbuild", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    run("cmake", "--build", tmp_path / "build")
    assert run(tmp_path / "build/program") == "-0.550781\n"

    command = prefix / "bin/opsweep"
    run(command, "run", "bundled:sharded_backward", "--part=1/101", cwd=tmp_path)
    run(command, "check", "elu_bw", "--backend=build/libplugin.so", cwd=tmp_path)
    run(command, "check", "all_gather mesh=2", "--backend=mpi", cwd=tmp_path)


@pytest.mark.parametrize(
    ("missing", "option"),
    [
        ("fmt", "-DCMAKE_DISABLE_FIND_PACKAGE_fmt=ON"),
        ("a C++ compiler", "-DCMAKE_FIND_ROOT_PATH=/none"),
    ],
)
def test_a_missing_dependency_gives_one_command_for_all(opsweep, tmp_path, missing, option):
    root = opsweep.sweeps.parent
    words = ["cmake", root, option, "-GNinja", f"-DCMAKE_MAKE_PROGRAM={shutil.which('ninja')}"]
    words.append("-DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=ONLY")
    environment = {"PATH": os.environ["PATH"], "CXX": "g++ -pthread"}
    done = subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode != 0
    assert f"opsweep needs {missing}." in done.stderr
    [command] = [line for line in done.stderr.splitlines() if "apt-get install" in line]
    assert {"g++", "libfmt-dev", "libhwy-dev"} < set(command.split())
