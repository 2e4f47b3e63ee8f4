/* Reads one request as the agent does, and prints its argv. Status 2 means that it was refused. */
#include "agent/agent.h"

#include <string.h>

int main(void)
{
    static char input[MAX_LINE];
    static struct request request;

    input[fread(input, 1, sizeof input - 1, stdin)] = 0;
    /* A copy of the exact size, so that the sanitizer sees a read past its end. */
    if (!parse_request(strdup(input), &request))
        return 2;
    for (char **word = request.argv; *word; word++)
        puts(*word);
    return 0;
}
