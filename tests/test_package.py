"""Tests of the package's contents, public names and lazy imports."""

import subprocess
import sys
import tomllib
from pathlib import Path

import cascnet

REPOSITORY_ROOT = Path(__file__).parent.parent
DATA_PACKAGES = {"cascnet.checkpoints", "cascnet.configs"}


def list_imported_modules(code):
    """Run `code` in a new interpreter, and return the names of the modules that it imported."""
    script = f"import sys\n{code}\nprint(*sys.modules)"
    process = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, check=True, text=True
    )
    return set(process.stdout.splitlines()[-1].split())


def test_pyproject_lists_every_package():
    pyproject = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())
    source_packages = {
        ".".join(path.parent.relative_to(REPOSITORY_ROOT).parts)
        for path in (REPOSITORY_ROOT / "cascnet").rglob("__init__.py")
    }
    assert set(pyproject["tool"]["setuptools"]["packages"]) == source_packages | DATA_PACKAGES


def test_every_public_name_resolves():
    for name in cascnet.__all__:
        assert getattr(cascnet, name).__name__ == name


def test_list_command_avoids_slow_imports():
    modules = list_imported_modules("from cascnet.cli.main import main; main(['list'])")
    assert modules.isdisjoint({"torch", "numpy", "polars", "hydra"})


def test_fitting_imports_no_polars_hydra_or_gensim():
    modules = list_imported_modules(
        "import cascnet; from tests.helpers import fit_on_splits, split_cascades\n"
        "splits = split_cascades(cascnet.simulate(50))\n"
        "fit_on_splits('deephawkes', splits, trainer={'max_epochs': 1})"
    )
    assert modules.isdisjoint({"polars", "hydra", "gensim"})
