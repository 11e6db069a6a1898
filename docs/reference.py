"""A Sphinx extension that writes docs/api/, the API reference, from the package's public names."""

import inspect
import re
from collections import defaultdict
from pathlib import Path

import jaxuq

# Each page, and the modules of jaxuq whose names it holds. Any other module gets a page of its own.
TOPICS = {
    "Jobs and defaults": ("job", "defaults", "calibrated_image"),
    "Protocols and results": ("core",),
    "Operators and observations": ("operators", "observations"),
    "Priors": ("priors",),
    "Reconstructors": ("reconstructors",),
    "Samplers": ("samplers", "numpyro"),
    "Intervals and credible regions": ("intervals", "credible"),
    "Calibration": ("calibration", "targets"),
    "Testing error bars": ("trust",),
    "Networks, training and saving": ("shipped", "networks", "training", "saving"),
    "Radio": ("radio",),
    "Weak lensing": ("lensing",),
    "MRI and CT": ("mri", "ct"),
    "Figures and metrics": ("plot", "metrics"),
    "Devices": ("parallel",),
    "Contract checks": ("testing",),
}
CODE = re.compile(
    r"(``.+?``|`[^`]+`|^ *(?:>>>|\.\.\.) [^\n]*|::\n(?:\n| {2,}[^\n]*\n?)+)", re.S | re.M
)
ARRAY_LIKE = re.compile(r"~?jax\.Array \| ~?numpy\.ndarray \| [^,=]*? \| complex")
MARKUP = re.compile(r"[\\|*]|_(?![^\W_])")


def public_names():
    """The module of jaxuq that each lives in, its public name, and the object."""
    for name in dir(jaxuq):
        value = getattr(jaxuq, name)
        if inspect.ismodule(value):
            for member in exported(value):
                yield name, f"jaxuq.{name}.{member}", getattr(value, member)
        else:
            yield value.__module__.split(".")[1], f"jaxuq.{name}", value


def exported(module):
    if hasattr(module, "__all__"):
        return module.__all__
    is_own = lambda value: getattr(value, "__module__", None) == module.__name__
    return [name for name, value in vars(module).items() if name[0] != "_" and is_own(value)]


def entry(name, value):
    if inspect.isclass(value):
        options = ":members:", ":inherited-members:", ":undoc-members:"
        return "\n   ".join([f".. autoclass:: {name}", *options, ":special-members: __call__"])
    if callable(value):
        return f".. autofunction:: {name}"
    return f".. py:data:: {name}\n\n   ``{value!r}``"


def page(title, members):
    names = sorted(members, key=lambda name: (name.rpartition(".")[0], name.lower()))
    rows = [f"   {name}" for name in names if callable(members[name])]
    table = "\n".join([".. autosummary::", "   :signatures: none", "", *rows])
    entries = [entry(name, members[name]) for name in names]
    return "\n\n".join([f"{title}\n{'=' * len(title)}", table, *entries]) + "\n"


def write_pages(app):
    titles = {module: title for title, modules in TOPICS.items() for module in modules}
    topics = defaultdict(dict, {title: {} for title in TOPICS})
    for module, name, value in public_names():
        topics[titles.get(module, f"jaxuq.{module}")][name] = value
    folder = Path(app.srcdir, "api")
    folder.mkdir(exist_ok=True)
    for stale in folder.glob("*.rst"):
        stale.unlink()
    for number, (title, members) in enumerate(topics.items(), 1):
        stem = re.sub(r"\W+", "-", title.lower())
        (folder / f"{number:02}-{stem}.rst").write_text(page(title, members), encoding="utf-8")


def escape_equations(app, what, name, value, options, lines):
    """Outside code, |x|, a * b and x_ are plain text, and not reStructuredText."""
    parts = CODE.split("\n".join(lines))
    parts[::2] = [MARKUP.sub(r"\\\g<0>", text) for text in parts[::2]]
    for index in range(2, len(parts), 2):
        if parts[index - 1].endswith("`") and parts[index][:1].isalnum():  # as in `n`th
            parts[index] = "\\ " + parts[index]
    lines[:] = "".join(parts).split("\n")


def shorten_signature(app, what, name, value, options, signature, returns):
    if signature is None:
        return None
    if getattr(value, "_is_protocol", False):
        return "", None
    signature = signature.replace(repr(jaxuq.Status()), "Status()")
    return ARRAY_LIKE.sub("ArrayLike", signature), returns


def skip_member(app, what, name, value, skip, options):
    """Show our own properties, calls and documented methods. Fields are in signatures."""
    function = getattr(value, "fget", value)
    if skip or not inspect.isroutine(function):
        return True
    is_ours = (getattr(function, "__module__", None) or "").startswith("jaxuq")
    return not (is_ours and (function.__doc__ or function is not value or name == "__call__"))


def setup(app):
    app.connect("builder-inited", write_pages, priority=100)
    app.connect("autodoc-process-docstring", escape_equations, priority=100)  # before napoleon
    app.connect("autodoc-process-signature", shorten_signature)
    app.connect("autodoc-skip-member", skip_member)
