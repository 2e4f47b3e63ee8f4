/* The receiving process, which subscribes to every publisher. */
#include "store/trial.h"

void receive_trial(const struct crew_member *member, const void *context)
{
    const struct trial *trial = context;
    int count = trial->arrangement.publishers;
    struct log_reader readers[MAX_PUBLISHERS];
    for (int i = 0; i < count; i++)
        readers[i] = log_open_reader(&trial->logs[i], SUBSCRIBER_CURSOR, member->name);
    wait_for_start(trial);
    log_drain(readers, count, 0, trial->wait);
}
