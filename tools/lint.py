"""Runs ruff on all Python, mypy on the source, buildifier and actionlint. `--fix` mends what it can."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from pathlib import Path


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fix", action="store_true")
    fix = parser.parse_args().fix
    os.chdir(os.environ.get("BUILD_WORKSPACE_DIRECTORY", "."))
    scripts = [str(path) for folder in ("tools", "third_party", "examples") for path in Path(folder).rglob("*.py")]
    mypy = [sys.executable, "-m", "mypy"]
    commands = [
        ["ruff", "check", *["--fix"] * fix],
        ["ruff", "format", *["--check"] * (not fix)],
        [*mypy, "--package", "atenforge"],
        [*mypy, "--explicit-package-bases", *(path for path in scripts if not path.endswith("_test.py"))],
        ["buildifier", *(["-lint=fix"] if fix else ["-mode=check", "-lint=warn"]), "-r", "."],
        ["actionlint", *map(str, Path(".github/workflows").glob("*.yml"))],
    ]
    # The first entry is this tool's own runfiles, which would pass for the package.
    environment = os.environ | {"PYTHONPATH": os.environ.get("PYTHONPATH", "").partition(os.pathsep)[2]}
    return max(subprocess.run(command, env=environment).returncode != 0 for command in commands)


if __name__ == "__main__":
    sys.exit(main())
