"""Runs ``compile_kernels.py``, and checks the binaries that it reports."""

import json
import os
import subprocess
import sys
from pathlib import Path

# These kernels only move a few numbers for each label or block, so the width of their loads does
# not matter.
NOT_STREAMING = {
    "clip.norm_kernel",
    "ctc.classes_kernel",
    "ctc.lattice_kernel",
    "ctc.posterior_kernel",
}


def compiled(*arguments):
    script = Path(__file__).with_name("compile_kernels.py")
    env = os.environ | {"TRITON_INTERPRET": "0"}
    result = subprocess.run(
        [sys.executable, script, *arguments], capture_output=True, text=True, env=env
    )
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def assert_fast(binaries):
    """No binary spills, and each loads whole vectors if its rows allow any."""
    assert [binary for binary in binaries if binary["spilled"]] == []
    for binary in binaries:
        vector = binary["options"].get("CHANNEL_VECTOR") or binary["options"].get(
            "LOGITS_VECTOR", 8
        )
        if "loads" in binary and binary["kernel"] not in NOT_STREAMING and vector > 1:
            assert max(map(int, binary["loads"])) >= 2 * vector, binary
