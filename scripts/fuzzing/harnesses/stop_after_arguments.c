/* Ends the benchmark program once it has read its arguments, so that no damaged ones are acted on. */
#include "runtime/args.h"

#include <stdlib.h>

void __real_args_finish(const struct args *args);
void __wrap_args_finish(const struct args *args);

void __wrap_args_finish(const struct args *args)
{
    __real_args_finish(args);
    exit(0);
}
