"""Keeps the tests, which live beside the code, out of the wheel. `pyproject.toml` has no setting for that."""

from __future__ import annotations

from setuptools import setup
from setuptools.command.build_py import build_py

# What only tests import.
_TEST_SUPPORT = (
    "atenforge.conformance.family_suite",
    "atenforge.conformance.harness.suite",
    "atenforge.conformance.random_programs",
)


class BuildWithoutTests(build_py):
    def find_package_modules(self, package: str, package_dir: str) -> list[tuple[str, str, str]]:
        return [
            (package, module, path)
            for _, module, path in super().find_package_modules(package, package_dir)
            if not module.endswith("_test") and not f"{package}.{module}".startswith(_TEST_SUPPORT)
        ]


setup(cmdclass={"build_py": BuildWithoutTests})
