//! The environment variables that HIP and libdrm act on.

use std::collections::BTreeMap;

use once_cell::race::OnceBox;

/// The environment variables that bear on HIP's devices, by name.
pub(crate) type Environment = BTreeMap<String, String>;

/// The variable that tells libdrm where else to look for its table.
pub(crate) const ID_TABLE_PATHS: &str = "AMDGPU_ASIC_ID_TABLE_PATHS";

/// It makes ggml, the library under llama.cpp and ollama, allocate managed memory.
pub const MANAGED_VARIABLE: &str = "GGML_CUDA_ENABLE_UNIFIED_MEMORY";

/// The only variables that are ever read into a snapshot.
const NAMES: [&str; 13] = [
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "GPU_MAX_HEAP_SIZE",
    "GPU_SINGLE_ALLOC_PERCENT",
    "HIP_HIDDEN_FREE_MEM",
    "HSA_ENABLE_DXG_DETECTION",
    "HSA_OVERRIDE_GFX_VERSION",
    "HSA_XNACK",
    "GPU_ENABLE_PAL",
    "GPU_RESOURCE_CACHE_SIZE",
    MANAGED_VARIABLE,
    ID_TABLE_PATHS,
];

pub(crate) fn read() -> Environment {
    let value = |name: &str| Some((name.to_owned(), std::env::var_os(name)?.to_string_lossy().into_owned()));
    NAMES.into_iter().filter_map(value).collect()
}

/// For use once HIP has started. HIP has then read its variables for good, and reading them again would race with
/// any `setenv` of the host's.
pub(crate) fn read_once() -> Environment {
    static ENVIRONMENT: OnceBox<Environment> = OnceBox::new();
    ENVIRONMENT.get_or_init(|| Box::new(read())).clone()
}
