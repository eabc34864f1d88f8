"""The settings of the site that `make docs` builds."""

import re
from pathlib import Path

import typer
from typer.cli import get_docs_for_click

import insitu
from insitu import cli

project = "insitu"
author = copyright = "the insitu developers"
release = insitu.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = f"insitu {release}"
html_copy_source = False

myst_heading_anchors = 4
myst_enable_extensions = ["deflist", "dollarmath"]
highlight_language = "text"
smartquotes = False  # it would turn the "--" of a flag into a dash

default_role = "code"  # docstrings mark code as Markdown does
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_preserve_defaults = True
autodoc_inherit_docstrings = False
toc_object_entries_show_parents = "hide"
napoleon_numpy_docstring = False
napoleon_use_param = False  # so that one line can describe "cp, cv"
napoleon_custom_sections = [("Attributes", "params_style")]


def keep_indented(app, what, name, obj, options, lines):
    """Show a docstring's indented paragraphs as they are typed, unless a directive owns them."""
    lead = r"(?m)^(?!\.\. )(\S.*)(?<!::)\n\n(?=    )"
    lines[:] = re.sub(lead, r"\1\n\n::\n\n", "\n".join(lines)).split("\n")


def keep_colons(app, what, name, obj, options, lines):
    """Napoleon takes what precedes a property's first colon for its type, so give it none."""
    if what == "property" and lines:
        lines[0] = f": {lines[0]}"


def generate(app, page, source):
    """Add the commands' help to their page, and to the contents any page that they leave out."""
    # A file of the package, such as a model's card, is offered for download.
    source[0] = re.sub(r"\]\((?=(\.\./)+insitu/)", "](path:", source[0])
    if page == "reference/commands":
        command = typer.main.get_command(cli.app)
        for name, each in command.commands.items():
            context = typer.Context(each, info_name=name)
            source[0] += "\n" + get_docs_for_click(
                obj=each, ctx=context, indent=1, name=name, call_prefix="insitu"
            )
    if page == "index":
        listed = source[0].split()
        globbed = [Path(entry).parent for entry in listed if entry.endswith("/*")]
        rest = [p for p in app.env.found_docs - {page, *listed} if Path(p).parent not in globbed]
        if rest:
            source[0] += "\n".join(["\n```{toctree}", ":maxdepth: 1", *sorted(rest), "```\n"])


def setup(app):
    for mend in (keep_indented, keep_colons):
        app.connect("autodoc-process-docstring", mend, priority=400)  # before Napoleon
    app.connect("source-read", generate)
