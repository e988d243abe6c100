"""Package definition for PTL."""

from pathlib import Path

from setuptools import find_packages, setup

setup(
    name="pbs-test-lab",
    description="PTL, the PBS Test Lab: test and benchmark the PBS batch system",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.10",
    packages=find_packages(include=["ptl", "ptl.*"]),
    package_data={"": ["py.typed", "templates/*", "data/*"]},
    install_requires=[
        "defusedxml",
        "jinja2",
        "paramiko",
        "pexpect",
        "psutil",
        "pynose",
        "python-dateutil",
        "rich",
        "six",
    ],
    extras_require={
        "test": [
            "hypothesis",
            "import-linter",
            "mypy",
            "pytest",
            "pytest-xdist",
            "ruff",
            "types-paramiko",
            "types-pexpect",
            "types-psutil",
            "types-python-dateutil",
            "types-six",
        ],
    },
    entry_points={
        "pytest11": ["ptl = ptl.utils.runner.pytest_plugin"],
        "console_scripts": [
            "pbs_alloc = ptl.bin.pbs_alloc:main",
            "pbs_benchpress = ptl.bin.pbs_benchpress:main",
            "pbs_compare_results = ptl.bin.pbs_compare_results:main",
            "pbs_config = ptl.bin.pbs_config:main",
            "pbs_loganalyzer = ptl.bin.pbs_loganalyzer:main",
            "pbs_sandbox = ptl.bin.pbs_sandbox:main",
        ],
    },
)
