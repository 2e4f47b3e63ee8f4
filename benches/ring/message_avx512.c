#ifdef __x86_64__
#pragma GCC target("avx512f,prfchw")
#define VECTOR_BYTES 64
#include "ring/message_loops.h"

const struct message_loops avx512_message_loops = {"avx512", write_run, check_run};
#endif
