"""Detection of minified and generated files, which a directory walk skips."""

import re
from pathlib import Path

from simindex.runtime.patterns import define_pattern

# Minified code, source maps, lock files, the output of protoc, and a web site's images and map.
_GENERATED_NAME = define_pattern(
    r"""(?: [.-]min\.(?:[cm]?js|css) | \.(?:[cm]?js|ts|css)\.map
          | \.(?:svg|webmanifest|lock|tsbuildinfo)
          | _pb2(?:_grpc)?\.pyi? | \.pb\.(?:go|cc|h)
          | /(?:sitemap\.xml|package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|go\.sum)
        ) (?:\.gz|\.bz2|\.xz)? \Z""",
    re.IGNORECASE | re.VERBOSE,
)
# Sphinx copies its theme's scripts and styles to this directory.
_THEME_ASSET = define_pattern(r"(?:^|/)_static/.*\.(?:js|css)\Z")
_MINIFIABLE_SUFFIXES = (".js", ".mjs", ".cjs", ".css")
_MIN_MINIFIED_LINE_LENGTH = 500
# The comments and blank lines at the start of a file, with a docstring or a block comment.
_LEADING_COMMENTS = define_pattern(
    rb'(?:\xef\xbb\xbf)?(?:\s++|/\*.*?\*/|""".*?"""|(?:#|//|--|<\?php)[^\n]*+)*+', re.DOTALL
)
# A marker describes the file itself. A generator's own comments only mention generated output.
_GENERATED_MARKER = define_pattern(
    rb"""@generated\b | <auto-?generated | generated\b .{0,200}? do\ not\ (?:edit|modify)
    | ^[^\w\n]*+ (?:(?:warning|note)\W++)?
      (?:(?:this\ )?(?:file|code)\ (?:is|was|has\ been)\ |code\ )?
      (?:(?:auto(?:matically)?[-\ ]?)generated\b | generated\ (?:automatically|by|from)\b)""",
    re.IGNORECASE | re.VERBOSE | re.MULTILINE,
)


def has_generated_name(relative_path: str) -> bool:
    """`relative_path` starts below the directory that the user named."""
    return bool(_GENERATED_NAME.search(f"/{relative_path}") or _THEME_ASSET.search(relative_path))


def is_site_style_sheet(path: str) -> bool:
    return path.endswith(".css") and Path(path).with_name("index.html").exists()


def is_generated_code(path: str, head: bytes) -> bool:
    """Whether `head`, the start of a source file, is mostly long lines or has a marker."""
    if path.lower().endswith(_MINIFIABLE_SUFFIXES):
        line_lengths = map(len, head.splitlines())
        long_size = sum(length for length in line_lengths if length >= _MIN_MINIFIED_LINE_LENGTH)
        if 2 * long_size > len(head):
            return True
    leading = _LEADING_COMMENTS.match(head)
    comments = leading[0] if leading else b""
    return b"generated" in comments.lower() and bool(_GENERATED_MARKER.search(comments))
