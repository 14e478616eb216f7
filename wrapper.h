/* The headers that build.rs binds, one runtime at a time. */
#if defined(AMDMEM_BIND_HIP)
#define __HIP_PLATFORM_AMD__ 1
#include <hip/hip_runtime_api.h>
#elif defined(AMDMEM_BIND_HSA)
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#endif
