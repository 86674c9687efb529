"""Compile every Triton kernel for sm_90 without a GPU, and print its shared memory as JSON.

It is a script because the test process has Triton's interpreter enabled.
"""

import json

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from cascnet.models.neural.cascn import triton_recurrence
from cascnet.nn.fused import sequence_gru, support, tree_gru

ARGUMENT_TYPES = {
    "parents": "*i32",
    **dict.fromkeys(("ptr", "node_counts", "step_counts", "state_ends"), "*i64"),
    **dict.fromkeys(("row_stride", "max_nodes", "max_steps"), "i32"),
}
LARGEST_OPTIONS = {
    tree_gru: tree_gru.get_launch_options(support.MAX_TREE_HIDDEN_SIZE),
    sequence_gru: sequence_gru.get_launch_options(support.MAX_SEQUENCE_HIDDEN_SIZE),
    triton_recurrence: triton_recurrence.get_launch_options(
        support.MAX_GRAPH_HIDDEN_SIZE, support.MAX_GRAPH_ORDER, is_lstm=True
    ),
}


def compile_kernel(kernel, options, capability=90):
    """Compile `kernel` with the launch `options`, assuming pointers aligned to 16 bytes."""
    constants = {name: value for name, value in options.items() if name in kernel.arg_names}
    signature = {
        name: "constexpr" if name in constants else ARGUMENT_TYPES.get(name, "*fp32")
        for name in kernel.arg_names
    }
    alignments = {
        (index,): [["tt.divisibility", 16]]
        for index, argument_type in enumerate(signature.values())
        if argument_type.startswith("*")
    }
    return triton.compile(
        ASTSource(kernel, signature, constants, alignments),
        target=GPUTarget("cuda", capability, 32),
        options={name: value for name, value in options.items() if name not in constants},
    )


def main():
    shared_bytes = {}
    for module, options in LARGEST_OPTIONS.items():
        if "PRECISION" in options:
            options["PRECISION"] = "tf32"
        for name, kernel in vars(module).items():
            if name.startswith("run_") and isinstance(kernel, triton.JITFunction):
                shared_bytes[name] = compile_kernel(kernel, options).metadata.shared
    print(json.dumps(shared_bytes))


if __name__ == "__main__":
    main()
