"""Times the import of the op package beside that of torch, in CPU time and fresh processes."""

import argparse
import statistics
import subprocess
import sys

_PROGRAM = """
import time
start = time.process_time()
import torch
middle = time.process_time()
import doccheck_ops
print(middle - start, time.process_time() - middle)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7, help="processes to start")
    command = [sys.executable, "-c", _PROGRAM]
    samples = [subprocess.check_output(command).split() for _ in range(parser.parse_args().rounds)]
    torch, ours = (statistics.median(map(float, column)) for column in zip(*samples, strict=True))
    print(f"torch: {torch:.2f} s; doccheck_ops adds {ours:.3f} s, or {ours / torch:.0%}")


if __name__ == "__main__":
    main()
