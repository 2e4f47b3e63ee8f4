/* vmtune says hello until the agent is ready, then sends go for each program, and pings. */
#include "agent.h"

#include <poll.h>
#include <string.h>
#include <unistd.h>

static char *wait_for_line(void)
{
	char *line;

	while (!(line = channel_next_line())) {
		struct pollfd port = {channel_descriptor(), POLLIN, 0};

		if (poll(&port, 1, channel_patience_left_ms()) > 0)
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

int main(void)
{
	static struct request request;
	bool greeted = false;

	if (getpid() != 1) {
		fputs("vmtune-agent is the init of a lab guest, and runs nowhere else\n", stderr);
		return 2;
	}
	mount_filesystems();
	channel_open();
	for (;;) {
		if (!parse_request(wait_for_line(), &request)) {
			/* Opening the port cuts short whatever was on its way. */
			if (greeted)
				reply_error("the agent cannot read a request");
		} else if (!greeted && !strcmp(request.type, "hello")) {
			greeted = true;
			greet(&request);
		} else if (greeted && !strcmp(request.type, "go")) {
			run_program(&request);
		}
	}
}
