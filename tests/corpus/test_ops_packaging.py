"""The native kernels are built on the user's machine, so a distribution needs their sources."""

import subprocess
import sys
import tarfile
import zipfile

from support import REPOSITORY


def test_the_wheel_is_pure_python_and_both_distributions_hold_the_cpp_sources(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "--outdir", tmp_path, REPOSITORY],
        check=True,
        capture_output=True,
    )
    [wheel], [sdist] = tmp_path.glob("*-py3-none-any.whl"), tmp_path.glob("*.tar.gz")
    root = REPOSITORY / "ops"
    sources = {
        path.relative_to(root).as_posix()
        for path in root.rglob("*")
        if path.suffix in (".cpp", ".h")
    }
    assert "doccheck_ops/native/module.cpp" in sources
    with zipfile.ZipFile(wheel) as archive:
        assert sources <= set(archive.namelist())
        assert not [name for name in archive.namelist() if name.endswith((".so", ".o"))]
    with tarfile.open(sdist) as archive:
        assert sources <= {name.partition("/ops/")[2] for name in archive.getnames()}
