// boost PUBLISHER_CPU SUBSCRIBER_CPU SECONDS QUEUE_BYTES PAUSES BATCH TAKE_ALL: prints messages a
// second.
#include "peer_messages.hpp"

#include <atomic>
#include <boost/iterator/counting_iterator.hpp>
#include <boost/lockfree/spsc_queue.hpp>
#include <sys/mman.h>
#include <thread>

constexpr size_t HUGE_PAGE = 2 << 20;
constexpr uint64_t MESSAGES_PER_CLOCK_READ = 4096;

template <class T> struct HugePages {
    using value_type = T;

    T *allocate(size_t count)
    {
        size_t bytes = (count * sizeof(T) + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
        void *memory = std::aligned_alloc(HUGE_PAGE, bytes);
        madvise(memory, bytes, MADV_HUGEPAGE);
        return static_cast<T *>(memory);
    }

    void deallocate(T *memory, size_t)
    {
        std::free(memory);
    }
};

using Queue = boost::lockfree::spsc_queue<Message, boost::lockfree::allocator<HugePages<Message>>>;

struct Run {
    Queue queue;
    int pauses; // After finding the queue full or emptying it, to stay off the other's cache lines.
    uint64_t batch;
    bool takes_all;
    alignas(128) std::atomic<uint64_t> end{UINT64_MAX};
};

// Pushing a range of numbers builds the messages in place, and moves the index once.
static void push_batches(Run &run, uint64_t first, uint64_t count)
{
    for (boost::counting_iterator<uint64_t> next(first), end(first + count); next != end;) {
        auto wanted = std::min(next + run.batch, end);
        next = run.queue.push(next, wanted);
        if (next != wanted)
            pause_for(run.pauses);
    }
}

static void push_singly(Run &run, uint64_t first, uint64_t count)
{
    for (uint64_t sequence = first; sequence < first + count; sequence++)
        while (!run.queue.push(Message(sequence)))
            pause_for(run.pauses);
}

static void consume(Run &run, int cpu)
{
    pin_to_cpu(cpu);
    Checker checker;
    auto check = [&](const Message &message) { checker(message); };
    while (checker.received() < run.end.load(std::memory_order_acquire)) {
        if (run.takes_all)
            run.queue.consume_all(check);
        else
            run.queue.consume_one(check);
        pause_for(run.pauses);
    }
    checker.finish();
}

int main(int argc, char **argv)
{
    if (argc != 8)
        fail("usage: boost PUBLISHER_CPU SUBSCRIBER_CPU SECONDS QUEUE_BYTES PAUSES BATCH TAKE_ALL");
    pin_to_cpu(std::atoi(argv[1]));
    uint64_t slots = std::atol(argv[4]) / sizeof(Message);
    Run run{Queue(slots), std::atoi(argv[5]), std::strtoul(argv[6], nullptr, 10),
            std::atoi(argv[7]) != 0};
    auto push = run.batch > 1 ? push_batches : push_singly;
    std::thread consumer(consume, std::ref(run), std::atoi(argv[2]));

    uint64_t warmup = 2 * slots, sent = 0;
    push(run, 1, warmup);
    double start = seconds_now(), deadline = start + std::atof(argv[3]);
    for (; seconds_now() < deadline; sent += MESSAGES_PER_CLOCK_READ)
        push(run, 1 + warmup + sent, MESSAGES_PER_CLOCK_READ);
    run.end.store(warmup + sent, std::memory_order_release);
    consumer.join();
    std::printf("%.0f\n", sent / (seconds_now() - start));
}
