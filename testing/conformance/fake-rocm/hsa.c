/* As much of HSA as amdmem and its tests call, over the simulated driver. As in ROCr, a start opens /dev/kfd,
 * starts are counted, the runtime looks open while it is still loading, the last shutdown frees every handle,
 * and a forked child cannot use the driver. */
#include "fake.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define KFD_GET_VERSION 0x80084b01
#define KFD_ALLOCATE 0xc0284b16
#define KFD_FREE 0x40084b17
#define KFD_AVAILABLE_MEMORY 0xc0104b23

/* Tests set these: how many loads are to fail, and how long each takes once it has opened the driver. */
atomic_int fake_failing_loads, fake_load_milliseconds;

/* Tests read these. A misuse is a call with a freed handle, or one in a forked child. */
atomic_int fake_calls, fake_loads, fake_misuses, fake_references;

struct gpu {
    uint64_t gpu_id, domain, location, device_id, target, unique_id, size;
};

static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
static struct gpu gpus[MAX_GPUS];
static atomic_int agent_count, forked;
static int kfd = -1, failing_call;

__attribute__((constructor)) static void read_settings(void) {
    const char *number = getenv("FAKE_FAILING_CALL");
    failing_call = number ? atoi(number) : -1;
}

int fake_call_fails(void) { return ++fake_calls == failing_call; }

int fake_apply_mask(const char *mask, int count, int *kept) {
    int length = 0, place, used;
    for (; !mask && length < count; length++) kept[length] = length;
    while (mask && length < count && sscanf(mask, "%d%n", &place, &used) == 1 && place >= 0 && place < count) {
        kept[length++] = place;
        mask += used + (mask[used] == ',');
    }
    return length;
}

/* The number after `key` in one of a node's files, or 0. An empty key reads the file's first number. */
static uint64_t property(int node, const char *name, const char *key) {
    char line[128];
    uint64_t value = 0;
    snprintf(line, sizeof line, "/sys/class/kfd/kfd/topology/nodes/%d/%s", node, name);
    FILE *file = fopen(line, "re");
    if (!file) return 0;
    while (!value && fgets(line, sizeof line, file))
        if (!strncmp(line, key, strlen(key))) value = strtoull(line + strlen(key), NULL, 10);
    fclose(file);
    return value;
}

static int find_gpus(struct gpu *found) {
    int count = 0;
    for (int node = 0; node < MAX_GPUS; node++) {
        char render_node[64];
        uint64_t minor = property(node, "properties", "drm_render_minor ");
        snprintf(render_node, sizeof render_node, "/dev/dri/renderD%" PRIu64, minor);
        if (!minor || access(render_node, R_OK | W_OK)) continue;
        found[count++] = (struct gpu){
            .gpu_id = property(node, "gpu_id", ""),
            .domain = property(node, "properties", "domain "),
            .location = property(node, "properties", "location_id "),
            .device_id = property(node, "properties", "device_id "),
            .target = property(node, "properties", "gfx_target_version "),
            .unique_id = property(node, "properties", "unique_id "),
            .size = property(node, "mem_banks/0/properties", "size_in_bytes "),
        };
    }
    return count;
}

static void note_fork(void) { forked = 1; }

static int load(void) {
    static struct gpu found[MAX_GPUS];
    int kept[MAX_GPUS];
    uint32_t version[2];
    if (kfd < 0) kfd = open("/dev/kfd", O_RDWR | O_CLOEXEC);
    if (ioctl(kfd, KFD_GET_VERSION, version)) return HSA_OUT_OF_RESOURCES;
    if (fake_loads++ == 0) pthread_atfork(NULL, NULL, note_fork);
    usleep(1000 * fake_load_milliseconds);
    if (fake_failing_loads > 0) {
        fake_failing_loads--;
        return HSA_OUT_OF_RESOURCES;
    }

    int count = fake_apply_mask(getenv("ROCR_VISIBLE_DEVICES"), find_gpus(found), kept);
    for (int index = 0; index < count; index++) gpus[index] = found[kept[index]];
    agent_count = 1 + count;
    return 0;
}

static int acquire(void) {
    pthread_mutex_lock(&start_lock);
    int status = ++fake_references == 1 ? load() : 0;
    if (status) fake_references--;
    pthread_mutex_unlock(&start_lock);
    return status;
}

/* Agent 0 is the CPU. A handle names its load, so that a freed one is known. A GPU's pool has its handle. */
static uint64_t handle_of(int agent) { return (uint64_t)fake_loads << 16 | agent; }

static int check_open(void) { return fake_references ? 0 : HSA_NOT_INITIALIZED; }

static int check_call(void) { return check_open() ?: fake_call_fails() ? HSA_ERROR : 0; }

/* Gives null for the CPU. */
static int resolve(uint64_t handle, struct gpu **gpu) {
    int agent = handle & 0xffff;
    if (handle != handle_of(agent) || agent >= agent_count) {
        fake_misuses++;
        return HSA_INVALID_AGENT;
    }
    *gpu = agent ? &gpus[agent - 1] : NULL;
    return 0;
}

static int ask_driver(unsigned long request, void *arguments) {
    if (forked) {
        fake_misuses++;
        return HSA_INVALID_ARGUMENT;
    }
    return ioctl(kfd, request, arguments) ? HSA_OUT_OF_RESOURCES : 0;
}

int fake_start(uint64_t *handles, int *count) {
    int status = acquire();
    for (*count = 0; !status && *count + 1 < agent_count; ++*count) handles[*count] = handle_of(*count + 1);
    return status;
}

int fake_agent_info(uint64_t agent, int attribute, void *value) {
    struct gpu *gpu;
    uint32_t *number = value;
    int status = check_open() ?: resolve(agent, &gpu);
    if (status) return status;
    if (attribute == AGENT_DEVICE) return *number = gpu != NULL, 0;
    if (!gpu) return HSA_INVALID_ARGUMENT;
    switch (attribute) {
    case AGENT_CHIP_ID: return *number = gpu->device_id, 0;
    case AGENT_BDFID: return *number = gpu->location, 0;
    case AGENT_DOMAIN: return *number = gpu->domain, 0;
    case AGENT_DRIVER_UID: return *number = gpu->gpu_id, 0;
    case AGENT_NAME: {
        unsigned target = gpu->target;
        return sprintf(value, "gfx%u%x%x", target / 10000, target / 100 % 100, target % 100), 0;
    }
    case AGENT_UUID:
        return gpu->unique_id ? sprintf(value, "GPU-%016" PRIx64, gpu->unique_id) : sprintf(value, "GPU-XX"), 0;
    case AGENT_MEMORY_AVAIL: {
        uint64_t arguments[2] = {0, gpu->gpu_id};
        return ask_driver(KFD_AVAILABLE_MEMORY, arguments) ?: (*(uint64_t *)value = arguments[0], 0);
    }
    default: return HSA_INVALID_ARGUMENT;
    }
}

int fake_allocate(uint64_t agent, uint64_t size, uint64_t *buffer) {
    struct gpu *gpu;
    int status = check_open() ?: resolve(agent, &gpu);
    if (status) return status;
    struct {
        uint64_t address, size, handle, offset;
        uint32_t gpu_id, in_vram;
    } arguments = {.size = size, .gpu_id = gpu->gpu_id, .in_vram = 1};
    return ask_driver(KFD_ALLOCATE, &arguments) ?: (*buffer = arguments.handle, 0);
}

int fake_free(uint64_t buffer) { return ask_driver(KFD_FREE, &buffer); }

int hsa_init(void) { return fake_call_fails() ? HSA_OUT_OF_RESOURCES : acquire(); }

int hsa_shut_down(void) {
    pthread_mutex_lock(&start_lock);
    int status = check_open();
    if (!status && --fake_references == 0) agent_count = 0;
    pthread_mutex_unlock(&start_lock);
    return status;
}

int hsa_system_get_info(int attribute, uint16_t *version) {
    return check_call() ?: attribute > 1 ? HSA_INVALID_ARGUMENT : (*version = 1, 0);
}

int hsa_iterate_agents(visitor *visit, void *data) {
    int status = check_call();
    for (int agent = 0; !status && agent < agent_count; agent++) status = visit(handle_of(agent), data);
    return status;
}

int hsa_agent_get_info(uint64_t agent, int attribute, void *value) {
    return check_call() ?: fake_agent_info(agent, attribute, value);
}

int hsa_amd_agent_iterate_memory_pools(uint64_t agent, visitor *visit, void *data) {
    struct gpu *gpu;
    return check_call() ?: resolve(agent, &gpu) ?: gpu ? visit(agent, data) : 0;
}

int hsa_amd_memory_pool_get_info(uint64_t pool, int attribute, void *value) {
    const uint32_t global = 0, coarse_grained = 4;
    struct gpu *gpu;
    int status = check_call() ?: resolve(pool, &gpu);
    if (status) return status;
    switch (attribute) {
    case POOL_SEGMENT: return *(uint32_t *)value = global, 0;
    case POOL_GLOBAL_FLAGS: return *(uint32_t *)value = coarse_grained, 0;
    case POOL_SIZE: return *(uint64_t *)value = gpu->size, 0;
    default: return HSA_INVALID_ARGUMENT;
    }
}
