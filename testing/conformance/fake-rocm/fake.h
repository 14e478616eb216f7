/* What the fake HSA and HIP share. Names and numbers are those of AMD's headers. */
#include <stddef.h>
#include <stdint.h>

#define MAX_GPUS 256

enum {
    HSA_ERROR = 0x1000,
    HSA_INVALID_ARGUMENT = 0x1001,
    HSA_INVALID_AGENT = 0x1004,
    HSA_OUT_OF_RESOURCES = 0x1008,
    HSA_NOT_INITIALIZED = 0x100b,
};

enum {
    AGENT_NAME = 0,
    AGENT_DEVICE = 17,
    AGENT_CHIP_ID = 0xa000,
    AGENT_BDFID = 0xa006,
    AGENT_DOMAIN = 0xa00f,
    AGENT_UUID = 0xa011,
    AGENT_MEMORY_AVAIL = 0xa015,
    AGENT_DRIVER_UID = 0xa112,
};

enum { POOL_SEGMENT, POOL_GLOBAL_FLAGS, POOL_SIZE };

typedef int visitor(uint64_t handle, void *data);

/* Counts a call from outside, and says whether it is the one whose number is in FAKE_FAILING_CALL. */
int fake_call_fails(void);

/* Keeps the places among `count` that a list of numbers names, in its order. No list keeps them all. */
int fake_apply_mask(const char *mask, int count, int *kept);

/* HIP's way into HSA. Its calls are not counted, and they still link when a test leaves a symbol out. */
int fake_start(uint64_t *gpus, int *count);
int fake_agent_info(uint64_t agent, int attribute, void *value);
int fake_allocate(uint64_t agent, uint64_t size, uint64_t *buffer);
int fake_free(uint64_t buffer);
