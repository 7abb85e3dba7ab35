"""LaTeX tables. Where pdflatex is installed they are compiled too."""

import shutil
import subprocess

import pytest

from tadkit.formats.latex import ROWS_PER_PAGE, latex_table

GREEK = "".join(map(chr, [*range(0x391, 0x3A2), *range(0x3A3, 0x3AA), *range(0x3B1, 0x3CA)]))
ODD = [GREEK[:24], GREEK[24:], "γάτα 5 µm", "Łąka «þ» café", "猫 кот 🐀", "e\u0301 \u2603", "[a] 50% \\x $_^"]


def classes(count):
    return latex_table("AP. A note.", ["Class", "AP"], [[f"class {n}", "1.00"] for n in range(count)], 1)


def test_letters_that_pdflatex_lacks():
    text = latex_table("κ", ["Δ"], [["θ wave"], ["Ωμέγα"], ["猫"], ["café"]], 1)
    assert r"\caption{$\kappa$}" in text and r"$\theta$ wave \\" in text and r"café \\" in text
    assert r"$\Omega$$\mu$$\varepsilon$$\gamma$$\alpha$ \\" in text
    assert text.startswith(r"\providecommand\tadkitletter") and r"\tadkitletter{猫}{U+732B}" in text
    assert latex_table("", [GREEK], [], 1).isascii()


@pytest.mark.parametrize(("count", "parts"), [(0, 1), (ROWS_PER_PAGE, 1), (ROWS_PER_PAGE + 1, 2), (200, 7)])
def test_a_long_table_is_split_and_loses_no_row(count, parts):
    text = classes(count)
    assert text.count(r"\begin{table}") == text.count(r"Class & AP \\") == parts
    assert text.count(r"\caption{AP (continued)}") == parts - 1
    assert [line.split()[1] for line in text.splitlines() if line.startswith("class")] == list(map(str, range(count)))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex on PATH")
@pytest.mark.parametrize("options", ["a4paper", "twocolumn"])
def test_tables_compile_and_stay_on_the_page(tmp_path, options):
    odd = latex_table(" ".join(ODD[2:]), ["Class", *["Column"] * 14], [[name, *["100.00"] * 14] for name in ODD], 1)
    preamble = rf"\documentclass[{options}]{{article}}\usepackage{{booktabs,graphicx}}"
    document = "\n".join([preamble, r"\begin{document}\sloppy", odd, classes(2000), r"\end{document}"])
    (tmp_path / "tables.tex").write_text(document, encoding="utf-8")
    result = subprocess.run(["pdflatex", "-interaction=nonstopmode", "tables.tex"], cwd=tmp_path, capture_output=True)
    log = result.stdout.decode(errors="replace")
    assert result.returncode == 0 and "Overfull" not in log and "too large" not in log, log
