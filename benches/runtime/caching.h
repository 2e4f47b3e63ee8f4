/* Stores that pass the caches by, and requests for a line ahead of a store. */
#pragma once

/* STORE_PAST_CACHES stores a vector. Until FENCE_STORES, no release store or clock waits for it. */
#if defined(__aarch64__)

/* The only such store is of a pair of registers: here, the two halves of a vector. */
#define STORE_PAST_CACHES(at, value)                                                               \
    __asm__("stnp %d1, %d2, %0" : "=Q"(*(at)) : "w"((value)[0]), "w"((value)[1]))
#define FENCE_STORES() __asm__ volatile("dsb ishst" ::: "memory")

#else

/* Only vectors wider than SSE2's may take AVX's encoding, which some processors lack. */
#define STORE_PAST_CACHES(at, value)                                                               \
    __asm__(".if %c2 > 16; vmovntdq %1, %0; .else; movntdq %1, %0; .endif"                         \
            : "=m"(*(at))                                                                          \
            : "x"(value), "i"(sizeof(value)))
#define FENCE_STORES() __asm__ volatile("sfence" ::: "memory")

#endif

/* Asks for the right to write to a line, and changes nothing in it. */
static inline void claim_line(const void *at)
{
#if defined(__x86_64__)
    __asm__ volatile("prefetchw (%0)" : : "r"(at)); /* The builtin would ask only to read. */
#else
    __builtin_prefetch(at, 1);
#endif
}
