/* Times sort() on arrays of 16 to 65,536 random keys, with as many keys at each length. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "sort.h"

enum { KEYS = 1 << 17, ROUNDS = 5 };

int main(void) {
    static uint32_t keys[KEYS];
    const char *seed = getenv("HYBRIDSEARCH_SEED");
    srand48(seed ? atol(seed) : 0);
    double fastest = 0;
    for (int round = 0; round < ROUNDS; round++) {
        clock_t spent = 0;
        for (size_t length = 16; length <= 65536; length *= 4) {
            for (size_t i = 0; i < KEYS; i++) keys[i] = (uint32_t)mrand48();
            clock_t began = clock();
            for (size_t start = 0; start < KEYS; start += length) sort(keys + start, length);
            spent += clock() - began;
        }
        if (round == 0 || spent < fastest) fastest = spent;
    }
    printf("METRIC ms=%.3f\n", 1000 * fastest / CLOCKS_PER_SEC);
}
