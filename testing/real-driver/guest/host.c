// The memory of a program that does not use the GPU: "ram", "swapped-ram", "scattered-ram", "mapped-file",
// "dirty-file" or "pipes".
#define _GNU_SOURCE
#include "allocator.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static const char *chosen;
static int disk = -1;
static char block[1 << 20];

void start(const char *kind, unsigned gpu) {
    (void)gpu;
    chosen = kind;
    if (!strcmp(kind, "dirty-file") && ((disk = open("/dev/vdb", O_WRONLY)) < 0 || lseek(disk, file_offset(), SEEK_SET) < 0))
        fail("/dev/vdb");
    if (!strcmp(kind, "pipes") && setrlimit(RLIMIT_NOFILE, &(struct rlimit){32768, 32768}))
        fail("RLIMIT_NOFILE");
}

// Writes to the disk, or else fills a new pipe with each block.
static enum answer write_blocks(uint64_t bytes) {
    for (uint64_t written = 0; written < bytes; written += sizeof block) {
        int ends[2] = {-1, disk};
        if (disk < 0 && (pipe(ends) || fcntl(ends[1], F_SETPIPE_SZ, sizeof block) < 0))
            return REFUSED;
        if (write(ends[1], block, sizeof block) != sizeof block)
            return REFUSED;
    }
    return GRANTED;
}

// Noise does not compress, so zram needs as much RAM as it takes in.
static void fill_with_noise(uint64_t *words, uint64_t count) {
    static uint64_t state = 1;
    for (uint64_t i = 0; i < count; i++) {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        words[i] = state;
    }
}

// Takes twice as much in small pages and gives every other piece back, so the free RAM between them is in fragments.
static enum answer take_scattered(uint64_t bytes) {
    const uint64_t piece = 64 << 10;
    char *memory = mmap(NULL, 2 * bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED || madvise(memory, 2 * bytes, MADV_NOHUGEPAGE))
        return REFUSED;
    for (uint64_t at = 0; at < 2 * bytes; at += 4096)
        ((volatile char *)memory)[at] = 1;
    for (uint64_t at = 0; at < 2 * bytes; at += 2 * piece)
        madvise(memory + at, piece, MADV_DONTNEED);
    return GRANTED;
}

enum answer take(uint64_t bytes) {
    if (!strcmp(chosen, "scattered-ram"))
        return take_scattered(bytes);
    if (!strcmp(chosen, "mapped-file"))
        return map_model(bytes) == MAP_FAILED ? REFUSED : GRANTED;
    if (disk >= 0 || !strcmp(chosen, "pipes"))
        return write_blocks(bytes);
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (memory == MAP_FAILED)
        return REFUSED;
    // Under pressure, newer kernels take back pages that hold only zeros.
    for (uint64_t at = 0; at < bytes; at += 4096)
        ((volatile char *)memory)[at] = 1;
    if (!strcmp(chosen, "swapped-ram")) {
        fill_with_noise(memory, bytes / sizeof(uint64_t));
        if (madvise(memory, bytes, MADV_PAGEOUT))
            fail("MADV_PAGEOUT");
    }
    return GRANTED;
}
