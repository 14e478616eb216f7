"""Every engine on every machine: alone, under a bare `amdmem run`, and after `patch_torch`."""

import re
import sys

import pytest
from machines import (
    BUSY_APU,
    CAPPED_CARD,
    CAPPED_DESKTOP,
    CAPPED_HALO,
    CAPPED_HALO_IN_GTT,
    DESKTOP,
    GIB,
    IDLE_CARD,
)
from models import Model
from simulator import PROGRAMS, TORCH_PYTHON, amdmem_run, llama

# A machine, and a model's size in GiB. The small models are below the caps, so every engine can load
# them alone.
SCENES = [
    ("capped card", CAPPED_CARD, 4),
    ("capped card", CAPPED_CARD, 12),
    ("capped card with a desktop", CAPPED_DESKTOP, 4),
    ("capped Strix Halo", CAPPED_HALO, 10),
    ("capped Strix Halo", CAPPED_HALO, 52),
    ("capped Strix Halo in GTT", CAPPED_HALO_IN_GTT, 52),
    ("busy APU", BUSY_APU, 30),
    ("card with a desktop", DESKTOP, 15),
    ("idle card", IDLE_CARD, 15),
]


# Each engine's program, the form in which it takes a model, and its first arguments.
PYTHON_ENGINES = {
    "transformers": ("load_transformers.py", Model.write_safetensors, []),
    "vLLM, extensible": ("load_vllm.py", Model.write_sizes, ["extensible"]),
    "vLLM, one buffer": ("load_vllm.py", Model.write_sizes, ["one-buffer"]),
    "comfy-aimdo": ("load_aimdo.py", Model.write_sizes, []),
}
# The others do not ask PyTorch how much memory there is.
REACHED_BY_THE_PATCH = ["transformers", "vLLM, extensible", "vLLM, one buffer"]

# How the engines say that memory was short. Any other failure is a fault of the set-up, and no result.
REFUSALS = {
    "out of memory": "out of memory",
    "No available memory for the cache": "no room for a cache",
    "less than desired GPU memory utilization": "refuses to start",
}


def command(engine, way, model, folder):
    wrapper = amdmem_run() if way == "run" else []
    if engine == "llama-server":
        # On an APU it would otherwise read all of the model into the real RAM.
        options = ["--model", model.write_gguf(folder), "--load-mode", "mmap"]
        return [sys.executable, PROGRAMS / "load_llama.py", *wrapper, *llama("llama-server"), *options]
    program, write_model, arguments = PYTHON_ENGINES[engine]
    patch = [PROGRAMS / "with_patch.py"] if way == "patch" else []
    return [*wrapper, TORCH_PYTHON, *patch, PROGRAMS / program, *arguments, write_model(model, folder)]


def describe(outcome):
    if outcome.status != 0:
        refusal = re.search("|".join(REFUSALS), outcome.stderr)
        assert refusal, outcome.stderr
        return f"**{REFUSALS[refusal[0]]}**"
    parts = [f"{outcome.held / GIB:.1f}", outcome.json().get("note")]
    if outcome.displaced:
        parts.append(f"**evicts {outcome.displaced / GIB:.1f}**")
    return ", ".join(filter(None, parts))


def is_clean(outcome):
    return outcome.status == 0 and outcome.displaced == 0


@pytest.mark.parametrize("engine", ["llama-server", *PYTHON_ENGINES])
@pytest.mark.parametrize(("name", "machine", "gib"), SCENES, ids=[f"{name}-{gib}" for name, _, gib in SCENES])
def test_what_loads_alone_loads_with_amdmem(simulator, add_row, name, machine, gib, engine):
    model = Model(gib)

    def load(way):
        return simulator.run(machine, *command(engine, way, model, simulator.folder))

    alone, under_run = load("alone"), load("run")
    patched = load("patch") if engine in REACHED_BY_THE_PATCH else None
    add_row(
        {
            "machine, model": f"{name}, {gib}",
            "engine": engine,
            "alone": describe(alone),
            "under `amdmem run`": describe(under_run),
            "after `patch_torch`": describe(patched) if patched else "",
        }
    )

    for corrected in filter(None, [under_run, patched]):
        assert corrected.displaced == 0
        if is_clean(alone):
            assert is_clean(corrected), corrected.stderr
            assert corrected.json()["whole"] or not alone.json()["whole"]
    if name.startswith("capped"):
        assert under_run.json()["whole"] and under_run.held >= model.size


@pytest.mark.parametrize(
    ("engine", "gib"), [("llama-server", 4), ("transformers", 12), ("vLLM, one buffer", 4)]
)
def test_where_the_driver_has_no_mapped_memory_run_breaks_no_load(simulator, engine, gib):
    machine = CAPPED_CARD | {"kfd_minor_version": 14}
    for way in ("alone", "run"):
        outcome = simulator.run(machine, *command(engine, way, Model(gib), simulator.folder))
        assert outcome.json()["whole"] and is_clean(outcome)
