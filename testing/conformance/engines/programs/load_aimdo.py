"""Uses each of a model's tensors once through comfy-aimdo, which keeps on the GPU as many as it thinks fit.

load_aimdo.py SIZES.json
"""

import json
import sys
import time
from pathlib import Path

import torch
from comfy_aimdo import control

# Bytes a second. aimdo asks for the free memory only every two seconds, so what it holds depends on
# how fast the weights arrive, and over the simulated driver they take no time.
COPY_SPEED = 8 << 30

sizes = json.loads(Path(sys.argv[1]).read_text())["tensors"]
torch.cuda.init()
assert control.init("rocm") and control.init_device(0)

# It binds to the library as it is imported, so this follows `init`.
from comfy_aimdo.model_vbar import ModelVBAR, vbar_fault, vbar_unpin  # noqa: E402

model = ModelVBAR(sum(sizes), 0)
model.prioritize()
for tensor in [model.alloc(size) for size in sizes]:
    if vbar_fault(tensor) is not None:
        time.sleep(tensor[2] / COPY_SPEED)
        vbar_unpin(tensor)
    else:
        # ComfyUI copies an offloaded tensor into a buffer of PyTorch's for as long as it needs it.
        torch.empty(tensor[2], dtype=torch.uint8, device="cuda")
whole = model.loaded_size() >= sum(sizes)
print(json.dumps({"whole": whole, "note": "" if whole else "the rest is offloaded"}))
