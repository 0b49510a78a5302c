/* Small enough to be damaged in every way, and with one of everything that gets looked up. */
#include <stdio.h>
#include <string.h>

static volatile int sink;

static inline __attribute__((always_inline)) void innermost(int value) { sink = value * 3; }

static inline __attribute__((always_inline)) void middle(int value) {
    for (int turn = 0; turn < value; turn++) innermost(turn);
}

static __attribute__((noinline)) void hidden(int value) { middle(value + sink); }

int exported(const char *text) {
    hidden(strlen(text));
    return puts(text);
}

int main(int count, char **words) { return exported(words[count - 1]) + 1; }
