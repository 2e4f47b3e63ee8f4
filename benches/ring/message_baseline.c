/* SSE2 on x86-64 and NEON on aarch64, which every such CPU has. */
#define VECTOR_BYTES 16
#include "ring/message_loops.h"

const struct message_loops baseline_message_loops = {"baseline", write_run, check_run};
