"""The `scorefuse` command: it parses, calls and prints. A command's module loads only when it runs."""

import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from scorefuse.base.errors import InputError, RequirementError
from scorefuse.cli.output import progress_bars, tell

COMMANDS = {
    "fit": "Fuse a table's detectors into a model, and say how it does on new trials.",
    "apply": "Decide each trial of a table with a model.",
    "evaluate": "Measure each detector, and a model, on labelled trials.",
    "compare": "Rank every method and single detector on the same held-out trials.",
    "frontier": "Find the best rule for every cost.",
    "certify": "Test a frozen model against a requirement on fresh trials.",
    "plan": "Say how many trials and subjects a requirement needs.",
    "show": "Print what a model does and what it guarantees.",
    "export": "Write a model as ONNX, SQL or C.",
    "join": "Join score files by key into one table.",
    "methods": "List the fusion methods and their options.",
}


def _app() -> App:
    app = App(
        name="scorefuse",
        help="Fuse several detectors' scores into one decision that meets a cost or an error limit.",
        help_format="plaintext",
        help_epilogue="Exit status: 0 done; 2 bad input; 3 the requirement cannot be met or certified.",
        default_parameter=Parameter(negative=()),
        suppress_keyboard_interrupt=False,
        result_action="return_value",
    )
    for position, (name, summary) in enumerate(COMMANDS.items()):
        app.command(f"scorefuse.cli.{name}:{name}", name=name, help=summary, sort_key=position)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    try:
        with progress_bars():
            _app()(arguments, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except (CycloptsError, InputError, RequirementError) as error:
        tell([f"scorefuse: {error}"])
        return 3 if isinstance(error, RequirementError) else 2
    except KeyboardInterrupt:
        tell(["scorefuse: interrupted"])
        return 130
    except BrokenPipeError:  # as in `scorefuse ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 0
