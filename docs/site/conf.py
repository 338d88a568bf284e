"""The manual as a site. Its source is the repository's root, so links work in both places."""

import inspect
import re
import shutil
from pathlib import Path

from numpydoc.docscrape import NumpyDocString
from numpydoc.xref import DEFAULT_LINKS
from sphinx.addnodes import pending_xref
from sphinx.util import logging

import surefit

project = "surefit"
release = surefit.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]

root_doc = "README"
include_patterns = ["*.md", "benchmarks/README.md", "docs/**"]
exclude_patterns = [".*", "build", "docs/site"]
myst_heading_anchors = 4
smartquotes = False
highlight_language = "text"

default_role = "py:obj"
add_module_names = False
toc_object_entries_show_parents = "hide"
autodoc_typehints = "none"
autodoc_member_order = "groupwise"
autodoc_default_options = {"members": True}
numpydoc_show_class_members = False
numpydoc_xref_param_type = True
numpydoc_xref_aliases = {name: name for name in DEFAULT_LINKS}  # No links to other manuals.

html_theme = "furo"
html_title = f"surefit {release}"
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_copy_source = html_show_copyright = False

_SHARES_WITH = re.compile(r"It shares its .* with `(\w+)`\.")
_SCIKIT_LEARN_ROLE = re.compile(r":(?:math|ref|term):`([^`<]+?)(?:\s<[^`]*>)?`")


def add_navigation(app, name, source):
    if name == root_doc:
        source[0] += "\n" + (app.confdir / "navigation.md").read_text()


def entries(estimator, section):
    """A section of the docstring by name, with the entries that it shares with another."""
    text = inspect.getdoc(estimator)
    other = _SHARES_WITH.search(text)
    shared = entries(getattr(surefit, other[1]), section) if other else {}
    return shared | {entry.name: entry for entry in NumpyDocString(text)[section]}


def complete_docstring(app, what, name, value, options, lines):
    if (getattr(value, "__module__", None) or "").startswith("sklearn."):
        # Those point into scikit-learn's own manual, or need a script from another host.
        lines[:] = _SCIKIT_LEARN_ROLE.sub(r"``\1``", "\n".join(lines)).splitlines()
    elif what == "class" and hasattr(value, "fit"):
        known, arguments = entries(value, "Parameters"), inspect.signature(value).parameters
        if missing := [each for each in arguments if each not in known or not known[each].desc]:
            logging.getLogger(__name__).warning(f"{name} does not explain {missing}")
        page = NumpyDocString(_SHARES_WITH.sub("", "\n".join(lines)))
        page["Parameters"] = [known[each] for each in arguments if each in known]
        page["Attributes"] = list(entries(value, "Attributes").values())
        lines[:] = str(page).splitlines()


def skip_member(app, what, name, value, skip, options):
    """Fitted attributes are listed with their class, and metadata routing is scikit-learn's."""
    return True if name.endswith(("_", "_request", "_routing")) else None


def link_classes(app, tree):
    """Let docstrings name a class without its module."""
    for reference in tree.findall(pending_xref):
        if reference.get("refdomain") == "py" and reference["reftarget"][:1].isupper():
            reference["refspecific"] = True


def add_home_page(app, error):
    if error is None:
        shutil.copy(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app):
    app.connect("source-read", add_navigation)
    app.connect("autodoc-process-docstring", complete_docstring, priority=100)
    app.connect("autodoc-skip-member", skip_member)
    app.connect("doctree-read", link_classes)
    app.connect("build-finished", add_home_page)
