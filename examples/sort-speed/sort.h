#include <stddef.h>
#include <stdint.h>

/* Puts the keys in ascending order. */
void sort(uint32_t *keys, size_t count);
