"""Tables for LaTeX that compile whatever their cells say, and stay on the page. They need only booktabs."""

import unicodedata
from collections.abc import Sequence

ROWS_PER_PAGE = 32  # a float cannot break, so a longer table becomes several
_NARROW = 45  # letters that fit one column of a page of two
_PARTS_PER_BATCH = 10  # LaTeX holds back only so many floats

_SYMBOLS = {
    **{char: "\\" + char for char in "&%$#_{}"},
    **{char: "{" + char + "}" for char in "[*"},  # after a line break they would be its options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "≈": r"$\approx$",
    "\N{MINUS SIGN}": "$-$",
}
# Unicode's alphabets in order. TeX has no names for the letters that look like Latin ones.
_SMALL_GREEK = (
    r"\alpha \beta \gamma \delta \varepsilon \zeta \eta \theta \iota \kappa \lambda \mu \nu \xi o \pi \rho \varsigma "
    r"\sigma \tau \upsilon \varphi \chi \psi \omega"
)
_CAPITAL_GREEK = (
    r"A B \Gamma \Delta E Z H \Theta I K \Lambda M N \Xi O \Pi P \Sigma \Sigma T \Upsilon \Phi X \Psi \Omega"
)
_GREEK = {
    chr(ord(alpha) + n): f"${name}$" if name.startswith("\\") else name
    for alpha, names in (("\u03b1", _SMALL_GREEK), ("\u0391", _CAPITAL_GREEK))
    for n, name in enumerate(names.split())
}
_ONLY_IN_T1 = "«»ÐÞðþĄąĐđĘęĮįŊŋŲųǪǫ\u02db\u201a„\u2039\u203a"  # pdfLaTeX knows them, but its default font lacks them
# XeLaTeX and LuaLaTeX, which have \Uchar, take any letter. pdfLaTeX stops at one that no package has declared.
_LETTER = r"\tadkitletter"
_DEFINE_LETTER = (
    rf"\providecommand{_LETTER}[2]"
    r"{\ifdefined\Uchar#1\else\ifcsname u8:\detokenize{#1}\endcsname#1\else{[#2]}\fi\fi}"
)
_SHRINK = r"\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi"


def latex_table(caption: str, header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int) -> str:
    """One `table` environment for each page. A wide one shrinks to the line if the document loads graphicx."""
    columns = "l" * text_columns + "r" * (len(header) - text_columns)
    letters = sum(max(map(len, column)) + 2 for column in zip(header, *rows, strict=True))
    lines = []
    for part, first in enumerate(range(0, len(rows) or 1, ROWS_PER_PAGE)):
        body = [
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            _row(header),
            r"\midrule",
            *map(_row, rows[first : first + ROWS_PER_PAGE]),
            r"\bottomrule",
            r"\end{tabular}",
        ]
        if letters > _NARROW:
            body = [r"\sbox0{%", *body[:-1], body[-1] + "}", _SHRINK + "%", r"\usebox0"]
        if part and part % _PARTS_PER_BATCH == 0:
            lines.append(r"\clearpage")
        own_caption = caption.partition(". ")[0] + " (continued)" if part else caption
        lines += [r"\begin{table}", r"\centering", rf"\caption{{{_escape(own_caption)}}}", *body, r"\end{table}"]
    if any(_LETTER in line for line in lines):
        lines.insert(0, _DEFINE_LETTER)
    return "\n".join(lines) + "\n"


def _row(cells: Sequence[str]) -> str:
    return " & ".join(map(_escape, cells)) + r" \\"


def _escape(text: str) -> str:
    return "".join(map(_letter, unicodedata.normalize("NFC", text)))


def _letter(char: str) -> str:
    if char in _SYMBOLS:
        return _SYMBOLS[char]
    if not char.isprintable():
        return " "
    if char.isascii():
        return char
    if (plain := unicodedata.normalize("NFKD", char)[0]) in _GREEK:  # without its accent
        return _GREEK[plain]
    if char in _ONLY_IN_T1:
        return rf"{{\ifdefined\Uchar\else\fontencoding{{T1}}\selectfont\fi {char}}}"
    if char <= "\xff":  # LaTeX declares all of Latin-1
        return char
    return rf"{_LETTER}{{{char}}}{{U+{ord(char):04X}}}"
