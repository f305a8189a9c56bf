"""What an exported model takes and gives, whatever the target."""

from scorefuse.model.model import Model
from scorefuse.model.outputs import Output, output_names
from scorefuse.model.program import Program


def outputs_of(model: Model, llr: bool) -> dict[Output, str]:
    """Each output, in order, with its name."""
    names = output_names((*model.detectors, *model.roles.names))
    return {output: name for output, name in names.items() if llr or output != "llr"}


def side_inputs(program: Program) -> tuple[list[str], list[str]]:
    """The names of the numeric side columns that it reads, and of the text ones, each in sorted order."""
    steps = [program.steps[at] for at in program.sides]
    measures = {step.data for step in steps if step.op == "measure"}
    return sorted(measures), sorted({step.data[0] for step in steps if step.op == "category"})
