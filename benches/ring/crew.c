#include "ring/crew.h"

#include "runtime/report.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct crew_member crew_numbered(const char *role, int index, int cpu, crew_job *job)
{
    struct crew_member member = {.cpu = cpu, .index = index, .job = job};
    snprintf(member.name, sizeof member.name, "%s %d", role, index + 1);
    return member;
}

static pid_t start(const struct crew_member *member, const void *context)
{
    pid_t parent = getpid(), child = fork();
    if (child < 0)
        fail_errno("cannot start %s", member->name);
    if (child > 0)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) /* It died before the request above was made. */
        _exit(EXIT_FAILURE);
    prctl(PR_SET_NAME, member->name);
    pin_to_cpu(member->cpu);
    member->job(member, context);
    _exit(EXIT_SUCCESS);
}

static _Noreturn void abandon(const pid_t *running, int count, const char *failed, int status)
{
    for (int i = 0; i < count; i++)
        if (running[i] != 0)
            kill(running[i], SIGKILL);
    while (wait(NULL) > 0)
        continue;
    if (WIFSIGNALED(status))
        fail("%s died of signal %d (%s)", failed, WTERMSIG(status), strsignal(WTERMSIG(status)));
    _exit(WEXITSTATUS(status)); /* It has reported its own error. */
}

void crew_run(const struct crew_member *members, int count, const void *context)
{
    signal(SIGCHLD, SIG_DFL); /* If it was inherited as ignored, exit statuses would be lost. */
    pid_t running[MAX_CREW];
    for (int i = 0; i < count; i++)
        running[i] = start(&members[i], context);
    for (int left = count; left > 0;) {
        int status;
        pid_t ended = wait(&status);
        if (ended < 0 && errno != EINTR)
            fail_errno("cannot wait for the benchmark's processes");
        for (int i = 0; i < count; i++) {
            if (running[i] != ended)
                continue;
            running[i] = 0;
            left--;
            if (status != 0)
                abandon(running, count, members[i].name, status);
        }
    }
}
