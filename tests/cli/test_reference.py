from pathlib import Path

import typer

from clearfit.cli.main import build_app


def test_the_reference_names_every_command_and_option():
    reference = (Path(__file__).parents[2] / "docs" / "commands.md").read_text(encoding="utf-8")
    commands = typer.main.get_command(build_app()).commands
    wanted = {f"## {name}" for name in commands}
    for command in commands.values():
        wanted |= {flag for option in command.params for flag in option.opts if flag[0] == "-"}
    assert {text for text in wanted if text not in reference} == set()
