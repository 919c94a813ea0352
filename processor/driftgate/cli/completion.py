"""`driftgate completion`.

In place of Typer's own installer, which guesses the shell and edits its start-up file, and whose
zsh script ignores the first Tab of every session.
"""

from typing import Annotated, Literal

from typer import Argument
from typer import completion as shells

shells.completion_init()  # type: ignore[attr-defined]


def completion(
    shell: Annotated[
        Literal["bash", "zsh", "fish"], Argument(metavar="SHELL", help="bash, zsh or fish.")
    ],
) -> None:
    """Print a shell's completion script.

    In bash, or in zsh after compinit: eval "$(driftgate completion SHELL)"

    In fish: driftgate completion fish | source
    """
    script = shells.get_completion_script(  # type: ignore[attr-defined]
        prog_name="driftgate", complete_var="_DRIFTGATE_COMPLETE", shell=shell
    )
    print(script)
