#ifdef __x86_64__
#pragma GCC target("avx2,prfchw")
#define VECTOR_BYTES 32
#include "ring/message_loops.h"

const struct message_loops avx2_message_loops = {"avx2", write_run, check_run};
#endif
