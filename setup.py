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
    # .ci/lowest tests these bounds.
    install_requires=[
        "defusedxml>=0.7",  # OpenPBS's suites import it
        "jinja2>=3.0",
        "matplotlib>=3.6",
        "numpy>=1.23.2",
        "paramiko>=3.2",
        "pexpect>=4.8",
        "psutil>=6.0",
        "pynose>=1.5",
        "python-dateutil>=2.8",
        "rich>=12.3",
        "scipy>=1.9.2",
        "six>=1.16",
    ],
    extras_require={
        "dask": ["distributed>=2024.1"],
        "pgsql": ["psycopg[binary]>=3.1"],
        "test": [
            "distributed>=2024.1",
            "hypothesis>=6.85",
            "import-linter>=2.0",
            "mypy>=2.5",
            "psycopg[binary]>=3.1",
            "pyright[nodejs]>=1.1.414",
            "pytest>=7.4",
            "pytest-xdist>=3.2",
            "ruff>=0.17",
            "types-paramiko>=5.1",
            "types-pexpect>=4.9.0.20261205",
            "types-psutil>=6.0",
            "types-python-dateutil>=2.9.0.20261223",
            "types-six>=1.16",
            "uv>=0.5",
        ],
    },
    entry_points={
        "pytest11": ["ptl = ptl.utils.runner.pytest_plugin"],
        "console_scripts": [
            "pbs_alloc = ptl.bin.pbs_alloc:main",
            "pbs_benchpress = ptl.bin.pbs_benchpress:main",
            "pbs_compare_results = ptl.bin.pbs_compare_results:main",
            "pbs_config = ptl.bin.pbs_config:main",
            "pbs_cov = ptl.bin.pbs_cov:main",
            "pbs_lab = ptl.bin.pbs_lab:main",
            "pbs_loganalyzer = ptl.bin.pbs_loganalyzer:main",
            "pbs_replay = ptl.bin.pbs_replay:main",
            "pbs_py_spawn = ptl.bin.pbs_py_spawn:main",
            "pbs_sandbox = ptl.bin.pbs_sandbox:main",
            "pbs_sys_report = ptl.bin.pbs_sys_report:main",
            "ptlreport = ptl.bin.ptlreport:main",
            "pbs_snapshot = ptl.bin.pbs_snapshot:main",
            "pbs_stat = ptl.bin.pbs_stat:main",
        ],
    },
)
