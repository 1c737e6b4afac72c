import os


def pytest_addoption(parser):
    parser.addoption(
        "--whole-sweeps",
        action="store_true",
        help="run the elementwise operators' whole default sweeps, which takes half an hour",
    )


def pytest_configure(config):
    """The peers choose their kernels by the processor, and some faults with them. One instruction
    set gives the same findings on every machine."""
    if not config.getoption("--whole-sweeps", default=False):
        os.environ["ATEN_CPU_CAPABILITY"] = "avx2"
        os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"
        os.environ["XLA_FLAGS"] = "--xla_cpu_max_isa=AVX2"
