// iceoryx PUBLISHER_CPU SUBSCRIBER_CPU SECONDS PAUSES: prints messages a second. Needs iox-roudi.
#include "peer_messages.hpp"

#include <csignal>
#include <iceoryx_posh/popo/untyped_publisher.hpp>
#include <iceoryx_posh/popo/untyped_subscriber.hpp>
#include <iceoryx_posh/runtime/posh_runtime.hpp>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

constexpr uint64_t WARMUP = 100000, MESSAGES_PER_CLOCK_READ = 1024;

struct Shared {
    alignas(128) std::atomic<uint64_t> end{UINT64_MAX};
    alignas(128) std::atomic<double> finished{0};
};

static iox::capro::ServiceDescription topic()
{
    return {"vmtune", "peer", "messages"};
}

static void subscribe(Shared &shared, int cpu, int pauses)
{
    iox::runtime::PoshRuntime::initRuntime("vmtune-peer-subscriber");
    iox::popo::SubscriberOptions options;
    options.queueFullPolicy = iox::popo::QueueFullPolicy::BLOCK_PRODUCER;
    iox::popo::UntypedSubscriber subscriber(topic(), options);
    pin_to_cpu(cpu); // After the runtime's own thread has started, which stays free to move.
    Checker checker;
    while (checker.received() < shared.end.load(std::memory_order_acquire)) {
        auto chunk = subscriber.take();
        if (chunk.has_error()) {
            pause_for(pauses);
            continue;
        }
        checker(*static_cast<const Message *>(chunk.value()));
        subscriber.release(chunk.value());
    }
    checker.finish();
    shared.finished = seconds_now();
}

static void send(iox::popo::UntypedPublisher &publisher, uint64_t first, uint64_t count)
{
    for (uint64_t sequence = first; sequence < first + count; sequence++) {
        auto chunk = publisher.loan(sizeof(Message), alignof(Message));
        if (chunk.has_error())
            fail("iceoryx has no chunk to lend");
        publisher.publish(new (chunk.value()) Message(sequence));
    }
}

static double publish(Shared &shared, int cpu, double seconds)
{
    iox::runtime::PoshRuntime::initRuntime("vmtune-peer-publisher");
    iox::popo::PublisherOptions options;
    options.subscriberTooSlowPolicy = iox::popo::ConsumerTooSlowPolicy::WAIT_FOR_CONSUMER;
    iox::popo::UntypedPublisher publisher(topic(), options);
    while (!publisher.hasSubscribers())
        usleep(1000);
    pin_to_cpu(cpu);
    send(publisher, 1, WARMUP);
    uint64_t sent = 0;
    double start = seconds_now();
    for (; seconds_now() < start + seconds; sent += MESSAGES_PER_CLOCK_READ)
        send(publisher, 1 + WARMUP + sent, MESSAGES_PER_CLOCK_READ);
    shared.end.store(WARMUP + sent, std::memory_order_release);
    int status;
    if (wait(&status) < 0 || status != 0)
        fail("the subscriber failed");
    return sent / (shared.finished - start);
}

int main(int argc, char **argv)
{
    if (argc != 5)
        fail("usage: iceoryx PUBLISHER_CPU SUBSCRIBER_CPU SECONDS PAUSES");
    Shared &shared = *new (mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE,
                                MAP_SHARED | MAP_ANONYMOUS, -1, 0)) Shared;
    if (fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        subscribe(shared, std::atoi(argv[2]), std::atoi(argv[4]));
    } else {
        std::printf("%.0f\n", publish(shared, std::atoi(argv[1]), std::atof(argv[3])));
    }
}
