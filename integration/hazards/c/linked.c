/* Built twice: as a library that is linked with the agent's, and as a program that is linked with
 * that one. The loader then searches the C library before the agent's. */
#include <assert.h>
#include <stdbool.h>
#include <time.h>

void run(void);

#ifdef PROGRAM
int main(void) { run(); }
#else
bool start_agent(void);
void on_a_rust_thread(void (*)(void));

static void linked_work(void) {
    struct timespec now;
    do {
        for (volatile int round = 0; round < 100000; round++) {}
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while (now.tv_nsec < 100000000);
}

void run(void) {
    on_a_rust_thread(linked_work);
    assert(start_agent());
    on_a_rust_thread(linked_work);
}
#endif
