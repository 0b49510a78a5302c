/* Code that is hard to unwind, linked into the storms. */
#include <alloca.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define APART __attribute__((noinline))
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

typedef void (*callback)(void);

/* Each calls `work` with the frame pointer set to `fp`; 1 makes it point at itself. */
void call_without_cfi(callback work, uintptr_t fp);
void call_with_wrong_cfi(callback work, uintptr_t fp);

#if defined(__x86_64__)
#define BODY                                                                                       \
    "push %rbp\n sub $16, %rsp\n mov %rsi, %rbp\n cmp $1, %rsi\n jne 1f\n"                         \
    "mov %rsp, %rbp\n mov %rbp, (%rsp)\n lea 2f(%rip), %rax\n mov %rax, 8(%rsp)\n"                 \
    "1: call *%rdi\n 2: add $16, %rsp\n pop %rbp\n ret\n"
#define CLAIM ".cfi_def_cfa %rbp, 16\n .cfi_offset %rbp, -16\n"
#else
#define BODY                                                                                       \
    "stp x29, x30, [sp, #-16]!\n sub sp, sp, #16\n mov x29, x1\n cmp x1, #1\n b.ne 1f\n"           \
    "mov x29, sp\n adr x2, 2f\n stp x29, x2, [sp]\n"                                               \
    "1: blr x0\n 2: add sp, sp, #16\n ldp x29, x30, [sp], #16\n ret\n"
#define CLAIM ".cfi_def_cfa x29, 16\n .cfi_offset x29, -16\n .cfi_offset x30, -8\n"
#endif
#define FUNCTION(name, code)                                                                       \
    __asm__(".text\n .p2align 4\n .globl " name "\n .type " name ", %function\n" name ":\n" code  \
            ".size " name ", . - " name "\n")

FUNCTION("call_without_cfi", BODY);
FUNCTION("call_with_wrong_cfi", ".cfi_startproc\n" CLAIM BODY ".cfi_endproc\n");

#ifdef __GLIBC__
void call_on_own_stack(callback work, void *stack, size_t size) {
    ucontext_t outside, inside;
    getcontext(&inside);
    inside.uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
    inside.uc_link = &outside;
    makecontext(&inside, work, 0);
    swapcontext(&outside, &inside);
}
#elif defined(__x86_64__)
/* musl has no makecontext. */
FUNCTION("call_on_own_stack", "push %rbx\n mov %rsp, %rbx\n lea (%rsi, %rdx), %rsp\n call *%rdi\n"
                              "mov %rbx, %rsp\n pop %rbx\n ret\n");
#else
FUNCTION("call_on_own_stack", "stp x19, x30, [sp, #-16]!\n mov x19, sp\n add sp, x1, x2\n blr x0\n"
                              "mov sp, x19\n ldp x19, x30, [sp], #16\n ret\n");
#endif

APART void spin_with_frame_pointer(void) {
    for (volatile int round = 0; round < 1000000; round++) {
    }
}

APART void recurse_with_frame_pointers(int depth) {
    if (depth > 1) recurse_with_frame_pointers(depth - 1);
    else spin_with_frame_pointer();
    KEEP(depth);
}

static int compare(const void *a, const void *b) { return strcmp(a, b); }

/* An aligned local and a variable-sized one make the compiler realign the stack the hard way. */
APART void realign(size_t count) {
    _Alignas(128) char aligned[256];
    char(*words)[8] = alloca(count * 8);
    memset(aligned, 'a', sizeof aligned);
    for (size_t i = 0; i < count; i++) {
        memcpy(words[i], aligned, 7);
        words[i][0] += i * 7 % 11;
        words[i][7] = 0;
    }
    qsort(words, count, 8, compare);
    KEEP(strtol(words[0], NULL, 36));
}

static _Thread_local jmp_buf escape;

APART __attribute__((noreturn)) void never_return(callback work) {
    work();
    longjmp(escape, 1);
}

/* Its return address is the first byte after it. */
APART void end_with_a_call(callback work) { never_return(work); }

APART void call_as_last_instruction(callback work) {
    if (!setjmp(escape)) end_with_a_call(work);
}

/* Whether return addresses carry a pointer-authentication code. */
int signs_return_addresses(void) {
#ifdef __aarch64__
    /* One signature in a hundred or so is all zeros. */
    for (uintptr_t address = 0x1000; address < 0x1040; address += 4) {
        register uintptr_t link __asm__("x30") = address;
        __asm__ volatile("hint #25" : "+r"(link));
        if (link != address) return 1;
    }
#endif
    return 0;
}

static sigjmp_buf after_fault;

static void on_fault(int signal) { siglongjmp(after_fault, signal); }

/* Returns 0 if `work` faults, as libgcc can where a compiler's CFI is an instruction late. */
int survives(void (*work)(void *), void *argument) {
    struct sigaction catching = {.sa_handler = on_fault}, before;
    volatile int survived = 0;
    sigaction(SIGSEGV, &catching, &before);
    if (!sigsetjmp(after_fault, 1)) {
        work(argument);
        survived = 1;
    }
    sigaction(SIGSEGV, &before, NULL);
    return survived;
}

/* An emulator has handlers return to a page that is in no image. This gives them all a return of
 * their own, as musl does. */
#if defined(__aarch64__) && defined(__GLIBC__)
void signal_return(void);
int __sigaction(int, const struct sigaction *, struct sigaction *);
__asm__(".text\n nop\n");
FUNCTION("signal_return", "mov x8, #139\n svc #0\n");

int sigaction(int signal, const struct sigaction *wanted, struct sigaction *before) {
    if (!wanted) return __sigaction(signal, NULL, before);
    struct sigaction action = *wanted;
    action.sa_flags |= 0x04000000; /* SA_RESTORER */
    action.sa_restorer = signal_return;
    return __sigaction(signal, &action, before);
}
#endif
