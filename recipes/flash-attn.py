"""Leaves out upstream's kernels for the head dims and dtypes that the manifest does not ask for.

Each kernel file defines one function. For those left out, one C++ file defines it to raise.
"""

import os
import re
import sys
from pathlib import Path

KERNEL_FILE = re.compile(r'"(csrc/flash_attn/src/flash_\w+_hdim(\d+)_(fp16|bf16)_\w+\.cu)",')
FUNCTION = re.compile(r"void (run_mha_\w+<[^>]+>)\((\w+) &")
STUBS = "csrc/flash_attn/src/left_out.cpp"

setup = Path("setup.py").read_text()
kernels = [(path, int(dim), dtype) for path, dim, dtype in KERNEL_FILE.findall(setup)]
sizes = sorted({dim for _, dim, _ in kernels})
if not sizes:
    sys.exit("this release's setup.py lists no kernel files by head dim and dtype")

# Upstream serves a head dim with the smallest kernel that holds it.
asked = [int(dim) for dim in os.environ["HEAD_DIMS"].split()] or sizes
dims = {min(size for size in sizes if size >= dim) for dim in asked}
dtypes = os.environ["DTYPES"].split()
if not set(dtypes) <= {dtype for _, _, dtype in kernels}:
    sys.exit('upstream has kernels only for fp16 and bf16: mend "kernels.dtypes"')

stubs = []
for path, dim, dtype in kernels:
    if dim in dims and dtype in dtypes:
        continue
    source = Path(path).read_text()
    ((function, params),) = FUNCTION.findall(source)
    stub = f'template <> void {function}({params} &p, cudaStream_t) {{ refuse(p.d, "{dtype}"); }}'
    stubs.append(f"namespace FLASH_NAMESPACE {{ {stub} }}" if "FLASH_NAMESPACE" in source else stub)
    setup = setup.replace(f'"{path}",', f'"{STUBS}",' if len(stubs) == 1 else "")

built = f"head dim {', '.join(map(str, asked))} in {' and '.join(dtypes)}"
Path("setup.py").write_text(setup)
Path(STUBS).write_text(
    f"""#include <cuda_runtime.h>
#include <cutlass/numeric_types.h>
#include "flash.h"

static void refuse(int dim, const char *dtype) {{
    TORCH_CHECK(false, "this flash-attn has no kernel for head dim ", dim, " in ", dtype,
                ": it was built for {built}. Add yours to kernels.head_dims and kernels.dtypes "
                "in the manifest, and run: fabuild build");
}}
"""
    + "\n".join(stubs)
)
