/* The talk goes awake, hello, ready; then go and result for each program, with pings between. */
#include "agent.h"

#include <poll.h>
#include <string.h>
#include <unistd.h>

#define ANNOUNCE_MS 200

/* Until QEMU notices that vmtune is listening it drops output, so the agent repeats itself. */
static char *wait_for_line(bool announce)
{
    char *line;

    while (!(line = channel_next_line())) {
        struct pollfd port = {channel_descriptor(), POLLIN, 0};
        int patience = channel_patience_left_ms();

        if (announce) {
            fputs("{\"type\":\"awake\"", reply);
            reply_end();
        }
        if (poll(&port, 1, announce ? ANNOUNCE_MS : patience) > 0)
            channel_receive();
    }
    return line;
}

static void greet(const struct request *hello)
{
    channel_set_patience(hello->silence_seconds);
    if (set_up_guest(hello))
        reply_ready();
}

int main(int argc, char **argv)
{
    static struct request request;
    bool greeted = false;

    if (argc == 2 && !strcmp(argv[1], "tsc-khz"))
        return print_tsc_khz();
    if (getpid() != 1) {
        fputs("vmtune-agent is the init of a lab guest\n", stderr);
        return 2;
    }
    mount_filesystems();
    channel_open();
    for (;;) {
        char *line = wait_for_line(!greeted);

        if (!*line)
            continue; /* a ping */
        if (!parse_request(line, &request)) {
            reply_error("the agent cannot read a request");
        } else if (!greeted && !strcmp(request.type, "hello")) {
            greeted = true;
            greet(&request);
        } else if (greeted && !strcmp(request.type, "go")) {
            run_program(&request);
        }
    }
}
