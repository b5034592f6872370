"""For MkDocs: brings in the files outside docs/, and lists the public names in the reference."""

import importlib
import re
import shutil
from pathlib import Path

from mkdocs.structure.files import File

import asktell

ROOT = Path(__file__).parent.parent
INSTALLED = ROOT / "build" / "asktell"
ADAPTER_ROW = re.compile(r"^\| `(asktell\.[\w.]+)` \| ([^|]*)\|", re.MULTILINE)


def on_startup(**_):
    """mkdocstrings looks for a package's modules in its folder, so lay it out as installed.

    No later event will do: it drops the paths that do not exist when it is configured.
    """
    shutil.rmtree(INSTALLED, ignore_errors=True)
    shutil.copytree(ROOT / "asktell", INSTALLED)
    shutil.copytree(ROOT / "adapters", INSTALLED / "adapters")


def on_files(files, config):
    outside = {"index.md": ROOT / "README.md", "CHANGELOG.md": ROOT / "CHANGELOG.md"}
    outside |= {f"examples/{path.name}": path for path in ROOT.glob("examples/*.py")}
    for name, path in outside.items():
        files.append(File.generated(config, name, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown, page, **_):
    markdown = re.sub(r"\]\((docs/|\.\./)", "](", markdown)  # links are written for the repository
    return markdown + reference(markdown) if page.file.src_uri == "api.md" else markdown


def reference(page):
    methods = [asktell.methods.method_class(name) for name in asktell.methods.METHODS]
    others = [getattr(asktell, name) for name in asktell.__all__]
    others = [thing for thing in others if callable(thing) and thing not in methods]
    sections = {
        "Functions": [thing for thing in others if not isinstance(thing, type)],
        "Methods": methods,
        "Other classes": [thing for thing in others if isinstance(thing, type)],
    }
    for module, names in ADAPTER_ROW.findall(page):
        things = [getattr(importlib.import_module(module), n) for n in re.findall(r"\w+", names)]
        sections[f"`{module}`"] = [thing for thing in things if thing not in others]
    return "".join(
        f"\n## {title}\n" + "".join(f"\n::: {t.__module__}.{t.__name__}\n" for t in things)
        for title, things in sections.items()
    )
