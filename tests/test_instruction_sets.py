import os
import subprocess
import sys
from pathlib import Path

import pytest
import rhoflow as rf

INFO = rf.build_info()
OTHERS = [name for name in INFO["simd_available"] if name != INFO["simd"]]


def python(*arguments, simd):
    command, environment = [sys.executable, *arguments], {**os.environ, "RHOFLOW_SIMD": simd}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)


@pytest.mark.parametrize("simd", OTHERS)
def test_the_kernel_tests_pass_on_the_other_sets(simd):
    chosen = python("-c", "import rhoflow; print(rhoflow.build_info()['simd'])", simd=simd)
    assert chosen.stdout.strip() == simd
    kernels = Path(__file__).parent / "kernels"
    result = python("-m", "pytest", "-qx", "-p", "no:cacheprovider", str(kernels), simd=simd)
    assert result.returncode == 0, result.stdout[-3000:]


def test_an_unknown_set_is_refused():
    result = python("-c", "import rhoflow", simd="avx1024")
    assert "RHOFLOW_SIMD is 'avx1024', but this processor runs only: baseline" in result.stderr
