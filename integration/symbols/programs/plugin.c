/* Its work is in a function that only the file's symbol table names: no loaded page has the name. */
__attribute__((noinline)) static void in_the_library(void) {
    for (volatile int round = 0; round < 200000; round++) {}
}

void run(void) {
    in_the_library();
    __asm__ volatile("");
}
