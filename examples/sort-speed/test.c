/* Compares sort() with the C library's qsort(). */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sort.h"

enum { LONGEST = 70000 };

static int compare(const void *left, const void *right) {
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

static void check(size_t count, uint32_t mask) {
    static uint32_t keys[LONGEST], expected[LONGEST];
    for (size_t i = 0; i < count; i++) keys[i] = expected[i] = (uint32_t)mrand48() & mask;
    qsort(expected, count, sizeof *keys, compare);
    sort(keys, count);
    if (memcmp(keys, expected, count * sizeof *keys)) {
        fprintf(stderr, "Wrong order for %zu keys under the mask %#x.\n", count, mask);
        exit(1);
    }
}

int main(void) {
    const uint32_t masks[] = {0xffffffff, 0xf000000f, 0};
    for (size_t m = 0; m < sizeof masks / sizeof *masks; m++) {
        for (size_t count = 0; count < 40; count++) check(count, masks[m]);
        for (size_t count = 64; count < LONGEST; count *= 2) {
            check(count, masks[m]);
            check(count + 1, masks[m]);
        }
    }
}
