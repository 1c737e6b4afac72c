"""What the native eigh's use of OpenBLAS does to the process."""

import textwrap


def run(python, source):
    header = "import os\nimport numpy as np\nimport opsweep\nfrom opsweep import ops\n"
    done = python("-c", header + textwrap.dedent(source))
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_it_is_loaded_only_for_a_large_matrix_and_starts_no_threads(python):
    source = """
        def libraries():
            with open("/proc/self/maps") as maps:
                return {line.split()[-1] for line in maps if "libopenblas" in line}

        opsweep.set_thread_count(1)
        ops.eigh(np.eye(32))
        before, threads = libraries(), len(os.listdir("/proc/self/task"))
        ops.eigh(np.eye(600))
        print(len(libraries() - before), len(os.listdir("/proc/self/task")) - threads)
    """
    assert run(python, source) == ["1", "0"]


def test_a_forked_child_can_use_it_after_its_threads_have_run(python):
    source = """
        import signal

        opsweep.set_thread_count(2)
        a = np.ones((600, 600), np.float32)
        ops.eigh(a)
        if os.fork() == 0:
            signal.alarm(60)
            opsweep.set_thread_count(2)
            print(round(ops.eigh(a)[0][-1]), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run(python, source) == ["600"]
