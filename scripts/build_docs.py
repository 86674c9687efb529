"""Build the manual and the API reference as a static site.

The pages are staged in the repository's layout, so that the same relative links work in both. The
reference is generated from `cascnet.__all__`, `cascnet.plots`, the config classes and the model
registry. A broken link or anchor fails the build.
"""

import argparse
import inspect
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

import cascnet
from cascnet.models.hyperparameters import resolve_options
from cascnet.models.registry import iterate_model_classes
from cascnet.utils.config import Config

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
SOURCE_PATTERNS = (
    "README.md",
    "CHANGELOG.md",
    "docs/*.*",
    "checkpoints/*/README.md",
    "notebooks/*.ipynb",
)
# The Markdown sections of each page, by page title.
Pages = dict[str, list[str]]


def get_import_path(definition: Any) -> str:
    """Return the dotted path at which a class or function is defined."""
    return f"{definition.__module__}.{definition.__qualname__}"


def format_directive(definition: Any, heading: str, **options: Any) -> str:
    """Return the mkdocstrings block that renders the docstring of `definition`."""
    options |= {"heading": heading, "toc_label": heading.rpartition(".")[2]}
    options_yaml = yaml.safe_dump(options, default_flow_style=True, width=sys.maxsize)
    return f"::: {get_import_path(definition)}\n    options: {options_yaml}"


def list_base_classes(model_class: type) -> list[type]:
    """Return the ancestors of `model_class`, from its parent up to `cascnet.Model`."""
    return [base for base in model_class.__mro__[1:] if issubclass(base, cascnet.Model)]


def format_model(model_class: Any) -> str:
    """Return a model's docstring, followed by its default options and its base classes."""
    defaults = resolve_options(model_class, {})
    options = ", ".join(f"`{name}={value!r}`" for name, value in defaults.items())
    base_links = ", ".join(
        f"[`{base.__name__}`][{get_import_path(base)}]" for base in list_base_classes(model_class)
    )
    return (
        f"{format_directive(model_class, f'cascnet.models.{model_class.__name__}')}\n"
        f"- **Registered name:** `{model_class.name}`\n"
        f"- **Default options:** {options or 'none'}\n"
        "- **Inherited methods:** [`predict`][cascnet.models.base.Model.predict], "
        f"[`save`][cascnet.models.base.Model.save], and the others of {base_links}\n"
    )


def select_page(definition: Any) -> str:
    """Return the title of the page that documents a public class or function."""
    if not inspect.isclass(definition):
        return "Functions"
    if issubclass(definition, cascnet.Model):
        return "Base classes"
    return "Configuration" if issubclass(definition, Config) else "Classes"


def build_reference_pages() -> Pages:
    """Return the pages of the API reference."""
    headings = {getattr(cascnet, name): f"cascnet.{name}" for name in cascnet.__all__}
    model_classes = list(iterate_model_classes())
    base_classes = [base for cls in model_classes for base in list_base_classes(cls)]
    for definition in sorted({*base_classes, *Config.__subclasses__()}, key=get_import_path):
        if definition not in model_classes:
            headings.setdefault(definition, definition.__name__)

    pages: Pages = defaultdict(list, Functions=[], Classes=[])
    for definition, heading in headings.items():
        # Lightning is not loaded by the handler, so only cascnet's own methods are inherited.
        directive = format_directive(
            definition,
            heading,
            inherited_members=definition in (cascnet.Model, cascnet.NeuralModel),
        )
        pages[select_page(definition)].append(directive)
    for name in cascnet.plots.__all__:
        directive = format_directive(getattr(cascnet.plots, name), f"cascnet.plots.{name}")
        pages["Plots"].append(directive)
    for model_class in sorted(model_classes, key=get_import_path):
        family = model_class.__module__.split(".")[2].replace("_", " ")
        pages[f"{family.capitalize()} models"].append(format_model(model_class))
    return pages


def write_site_sources(project_directory: Path) -> None:
    """Write the site's config and all of its pages into `project_directory`."""
    config = yaml.safe_load((REPOSITORY_ROOT / "mkdocs.yml").read_text(encoding="utf-8"))
    page_directory = project_directory / config["docs_dir"]
    for pattern in SOURCE_PATTERNS:
        for source_path in REPOSITORY_ROOT.glob(pattern):
            staged_path = page_directory / source_path.relative_to(REPOSITORY_ROOT)
            staged_path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source_path, staged_path)

    (page_directory / "api").mkdir()
    reference_paths = []
    for title, sections in build_reference_pages().items():
        relative_path = f"api/{title.lower().replace(' ', '-')}.md"
        markdown = "\n".join([f"# {title}\n", *sections])
        (page_directory / relative_path).write_text(markdown, encoding="utf-8")
        reference_paths.append({title: relative_path})
    config["nav"].append({"API reference": reference_paths})
    config["plugins"]["mkdocstrings"]["handlers"]["python"]["paths"] = [str(REPOSITORY_ROOT)]
    config_yaml = yaml.safe_dump(config, sort_keys=False)
    (project_directory / "mkdocs.yml").write_text(config_yaml, encoding="utf-8")


def main() -> None:
    """Build the site into the directory given on the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", nargs="?", type=Path, default=REPOSITORY_ROOT / "site")
    output_directory = parser.parse_args().output_directory
    with TemporaryDirectory() as temporary_directory:
        project_directory = Path(temporary_directory)
        write_site_sources(project_directory)
        command = [sys.executable, "-m", "zensical", "build", "--strict"]
        if exit_code := subprocess.run(command, cwd=project_directory).returncode:
            sys.exit(exit_code)
        shutil.copytree(project_directory / "site", output_directory, dirs_exist_ok=True)
    print(f"Open {output_directory / 'index.html'}")


if __name__ == "__main__":
    main()
