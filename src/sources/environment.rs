//! The environment variables that HIP and libdrm act on.

use crate::facts::Environment;

pub(crate) const ID_TABLE_PATHS: &str = "AMDGPU_ASIC_ID_TABLE_PATHS";

/// The only variables that are ever read into a snapshot.
const NAMES: [&str; 9] = [
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "GPU_MAX_HEAP_SIZE",
    "GPU_SINGLE_ALLOC_PERCENT",
    "HIP_HIDDEN_FREE_MEM",
    "HSA_ENABLE_DXG_DETECTION",
    "HSA_OVERRIDE_GFX_VERSION",
    ID_TABLE_PATHS,
];

pub(crate) fn read() -> Environment {
    let value = |name: &str| Some((name.to_owned(), std::env::var_os(name)?.to_string_lossy().into_owned()));
    NAMES.into_iter().filter_map(value).collect()
}
