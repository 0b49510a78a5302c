/* Built twice, with different NAME and PAD: the same size, but other names and other frames. */
__attribute__((noinline)) void NAME(void) {
    volatile char frame[PAD];
    for (int round = 0; round < 200000; round++) frame[round % PAD] = 1;
}

void run(void) {
    NAME();
    __asm__ volatile("");
}
