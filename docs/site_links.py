"""mkdocs hooks that put the top folder's pages, and the files outside docs/ that pages link to, into the site.

Links are written for a checkout, as in `../CHANGELOG.md`. On the site, docs/ and the repository's top are one folder.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File

_ROOT = Path(__file__).resolve().parents[1]
_DOCS = _ROOT / "docs"
_LINK = re.compile(r"\[(?P<text>[^\[\]]*)\]\((?!\w+:)(?P<path>[^)#\s]+)(?P<anchor>#[^)]*)?\)")


def on_files(files, config):
    waiting = [*_ROOT.glob("*.md"), *(Path(page.abs_src_path).resolve() for page in files.documentation_pages())]
    seen = set()
    while waiting:
        path = waiting.pop()
        if path in seen or not path.is_file():
            continue
        seen.add(path)
        if not path.is_relative_to(_DOCS):
            files.append(File.generated(config, _site_path(path), abs_src_path=str(path)))
        if path.suffix == ".md":
            waiting += [(path.parent / link["path"]).resolve() for link in _LINK.finditer(path.read_text())]
    return files


def on_page_markdown(markdown, page, **_):
    def moved(link):
        target = (Path(page.file.abs_src_path).parent / link["path"]).resolve()
        if target.is_dir():  # a site has no page for a folder
            return link["text"]
        if not target.exists():  # mkdocs reports it
            return link[0]
        path = posixpath.relpath(_site_path(target), posixpath.dirname(page.file.src_uri))
        return f"[{link['text']}]({path}{link['anchor'] or ''})"

    return _LINK.sub(moved, markdown)


def _site_path(path):
    return path.relative_to(_DOCS if path.is_relative_to(_DOCS) else _ROOT).as_posix()
