"""Follows docs/tutorial.md: saves its files, runs its commands, and looks for what it quotes."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from engine.cli.main import main
from tests.support.cli import COMMAND

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"


def run(line):
    command, _, target = line.partition(" > ")
    program, *words = shlex.split(command)
    if program == "banditstream" and words[0] != "run":  # in this process, to spare the imports
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code == 0, f"{line}\n{result.output}"
    else:
        programs = {"banditstream": COMMAND, "python": sys.executable}
        result = subprocess.run([programs[program], *words], capture_output=True, text=True)
        assert result.returncode == 0, f"{line}\n{result.stderr}"
    if target:
        Path(target).write_text(result.stdout)
    return " ".join(result.stdout.split())


def test_the_tutorial_does_what_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```(\w+)\n(.*?)```(.*?)(?=```|\n## |\Z)", TUTORIAL.read_text(), re.S)
    quoted = []
    for language, code, prose in blocks:
        if language != "sh":
            Path(code.split("\n")[0].removeprefix("# ")).write_text(code)
            continue
        output = " ".join(map(run, code.splitlines()))
        for phrase in (it for it in re.findall("`([^`]+)`", prose) if " " in it):
            assert phrase in output
            quoted.append(phrase)
    assert len(quoted) == 6
    assert "<h2>Uplift of blue over red</h2>" in Path("report.html").read_text()
