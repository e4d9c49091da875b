#include <stdlib.h>
#include <string.h>

#include "sort.h"

#define BITS 4    // tune: 2..16
#define CUTOFF 8  // tune: 2..512 log

static void insertion_sort(uint32_t *keys, size_t count) {
    for (size_t i = 1; i < count; i++) {
        uint32_t key = keys[i];
        size_t j = i;
        for (; j > 0 && keys[j - 1] > key; j--) keys[j] = keys[j - 1];
        keys[j] = key;
    }
}

void sort(uint32_t *keys, size_t count) {
    if (count < CUTOFF) {
        insertion_sort(keys, count);
        return;
    }
    static size_t starts[(1 << BITS) + 1];
    const uint32_t mask = (1u << BITS) - 1;
    uint32_t *spare = malloc(count * sizeof *keys);
    if (!spare) abort();
    for (int shift = 0; shift < 32; shift += BITS) {
        memset(starts, 0, sizeof starts);
        for (size_t i = 0; i < count; i++) starts[(keys[i] >> shift & mask) + 1]++;
        for (size_t digit = 0; digit < mask; digit++) starts[digit + 1] += starts[digit];
        for (size_t i = 0; i < count; i++) spare[starts[keys[i] >> shift & mask]++] = keys[i];
        memcpy(keys, spare, count * sizeof *keys);
    }
    free(spare);
}
