"""Fail unless a wheel holds every source, kernel and weights file, and no other package."""

import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def expected_names() -> set[str]:
    """Where each file of `denoise/` and `kernels/` belongs in the wheel."""
    return {
        prefix + path.relative_to(ROOT).as_posix()
        for folder, prefix in (("denoise", ""), ("kernels", "denoise/"))
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and path.suffix not in (".pyc", ".md")
    }


def main(wheel: str) -> None:
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    expected = expected_names()
    faults = [f"missing from the wheel: {name}" for name in sorted(expected - packed)]
    faults += [f"stray in the wheel: {name}" for name in sorted(packed - expected)]
    if faults:
        sys.exit("\n".join([*faults, "See [tool.setuptools] in pyproject.toml."]))
    print(f"The wheel holds all {len(expected)} files.")


if __name__ == "__main__":
    main(sys.argv[1])
