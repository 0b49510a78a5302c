/* A C program that loads two copies of the agent, keeps busy, and unloads them. */
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>

void *__libc_malloc(size_t);

/* The agent's handlers are the only ones here, and the only code that runs with SIGHUP blocked
 * on a watched thread. A lazily allocated thread-local would come this way. */
static _Thread_local bool watched;

void *malloc(size_t size) {
    sigset_t blocked;
    if (watched && !pthread_sigmask(SIG_BLOCK, NULL, &blocked) && sigismember(&blocked, SIGHUP)) abort();
    return __libc_malloc(size);
}

static void allocate_for(double seconds) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    double end = now.tv_sec + now.tv_nsec / 1e9 + seconds;
    watched = true;
    do {
        for (size_t size = 1; size < 100000; size *= 2) {
            void *volatile block = malloc(size);
            free(block);
        }
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while (now.tv_sec + now.tv_nsec / 1e9 < end);
    watched = false;
}

static void *briefly(void *unused) {
    allocate_for(0.002);
    return unused;
}

static void on_the_librarys_thread(void) {
    allocate_for(0.002);
    __asm__ volatile("");
}

__attribute__((noinline)) void after_unloading(void) {
    allocate_for(0.3);
    __asm__ volatile("");
}

int main(int count, char **paths) {
    assert(count == 3);
    void *copies[2];
    for (int i = 0; i < 2; i++) {
        copies[i] = dlopen(paths[i + 1], RTLD_NOW);
        assert(copies[i]);
        bool (*start_agent)(void) = dlsym(copies[i], "start_agent");
        assert(start_agent() == (i == 0));
    }
    void (*on_a_rust_thread)(void (*)(void)) = dlsym(copies[0], "on_a_rust_thread");
    for (int i = 0; i < 200; i++) {
        on_a_rust_thread(on_the_librarys_thread);
        pthread_t thread;
        assert(!pthread_create(&thread, NULL, briefly, NULL) && !pthread_join(thread, NULL));
    }
    assert(!dlclose(copies[0]) && !dlclose(copies[1]));
    after_unloading();
    raise(SIGUSR2);
    /* The process is to end with its last thread, though the agent's are still there. */
    pthread_exit(NULL);
}
