//! Gives a thread its timer as it starts, so that even one which lives for a millisecond is sampled.
//!
//! It stands in for `pthread_create`. The new thread first runs [`prepare`], and then jumps to the
//! host's function, so no frame of ours stays on its stack. While no agent samples, the call is passed
//! straight on. Nothing here takes a lock or uses the allocator, which may be the caller.

use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr};

use super::states::{self, CLOCK, ENDED, FIRST_TICKS, Mode, Ticket, WAKE_AT_THREAD_START};
use crate::capture::WAKE_SAMPLING_THREAD;
use crate::os::clock::CpuClock;
use crate::os::interpose::{for_cpu, interpose};
use crate::os::signal_stack::{self, SignalStack};
use crate::os::task::ThreadId;
use crate::os::thread_key::ThreadKey;

type Routine = unsafe extern "C" fn(*mut c_void) -> *mut c_void;
type Create =
    unsafe extern "C" fn(*mut libc::pthread_t, *const c_void, Routine, *mut c_void) -> c_int;

static IS_ENABLED: AtomicBool = AtomicBool::new(false);
static TICKET: ThreadKey = ThreadKey::new(at_thread_end);

interpose!(anchor: "pthread_create" => create);

/// What the host asked a thread to run. It travels at the top of the thread's signal stack, and is
/// returned in two registers.
#[repr(C)]
struct Start {
    routine: Routine,
    argument: *mut c_void,
}

pub(super) fn enable(is_enabled: bool) {
    black_box(anchor as unsafe extern "C" fn());
    IS_ENABLED.store(is_enabled, Relaxed);
}

/// Has the contract of `pthread_create`.
unsafe extern "C" fn create(
    thread: *mut libc::pthread_t,
    attributes: *const c_void,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    let Some(create) = next_in_line() else { return libc::ENOSYS };
    let stack = IS_ENABLED.load(Relaxed).then(SignalStack::new).flatten();
    // SAFETY: the caller's promise. The stack goes to the new thread or, if there is none, is dropped.
    unsafe {
        let Some(top) = stack.map(SignalStack::into_raw) else {
            return create(thread, attributes, routine, argument);
        };
        top.cast::<Start>().write(Start { routine, argument });
        let failure = create(thread, attributes, enter, top);
        if failure != 0 {
            drop(SignalStack::from_raw(top));
        }
        failure
    }
}

/// The `pthread_create` that the caller would have reached without us: the C library's, or that of a
/// sanitizer or a preloaded library.
fn next_in_line() -> Option<Create> {
    static NEXT: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
    // SAFETY: the name is a C string, `dladdr` takes any address, and each candidate has that signature.
    unsafe {
        if NEXT.load(Relaxed).is_null() {
            let look_up = |scope| NonNull::new(libc::dlsym(scope, c"pthread_create".as_ptr()));
            let next = NonNull::new(in_static_libc()).or_else(|| {
                let (own, mut nearest) =
                    (anchor as *mut c_void, std::mem::zeroed::<libc::Dl_info>());
                // Where others can find ours, as in a program, those before us have had their turn.
                let is_exported = libc::dladdr(own, &mut nearest) != 0 && nearest.dli_saddr == own;
                let after_us = is_exported.then(|| look_up(libc::RTLD_NEXT)).flatten();
                after_us.or_else(|| look_up(libc::RTLD_DEFAULT).filter(|it| it.as_ptr() != own))
            });
            NEXT.store(next?.as_ptr(), Relaxed);
        }
        Some(std::mem::transmute::<*mut c_void, Create>(NEXT.load(Relaxed)))
    }
}

/// A static C library's own name for the function, or null. No `cfg` tells how a `staticlib` will be linked.
fn in_static_libc() -> *mut c_void {
    #[cfg(not(target_env = "musl"))]
    macro_rules! name {
        () => {
            "__pthread_create_2_1"
        };
    }
    #[cfg(target_env = "musl")]
    macro_rules! name {
        () => {
            "__pthread_create"
        };
    }
    #[unsafe(naked)]
    extern "C" fn weak_address() -> *mut c_void {
        std::arch::naked_asm!(
            ".cfi_startproc",
            concat!(".weak ", name!()),
            for_cpu!(
                concat!("mov rax, [rip + ", name!(), "@GOTPCREL]"),
                concat!("adrp x0, :got:", name!(), "; ldr x0, [x0, :got_lo12:", name!(), "]")
            ),
            "ret",
            ".cfi_endproc",
        )
    }
    // A weak reference takes nothing from an archive. This function needs the one that we want.
    #[cfg(not(target_env = "musl"))]
    black_box(libc::timer_create as *const ());
    #[cfg(target_env = "musl")]
    {
        unsafe extern "C" {
            fn thrd_create();
        }
        black_box(thrd_create as *const ());
    }
    weak_address()
}

/// A new thread's first function: `let start = prepare(top)`, and a jump to what that returns.
#[unsafe(naked)]
unsafe extern "C" fn enter(top: *mut c_void) -> *mut c_void {
    std::arch::naked_asm!(
        ".cfi_startproc",
        for_cpu!(
            "endbr64
            push rax
            .cfi_adjust_cfa_offset 8
            call {}
            pop rcx
            .cfi_adjust_cfa_offset -8
            mov rdi, rdx
            jmp rax",
            "hint 34
            stp x29, x30, [sp, -16]!
            .cfi_adjust_cfa_offset 16
            .cfi_offset x29, -16
            .cfi_offset x30, -8
            bl {}
            ldp x29, x30, [sp], 16
            .cfi_adjust_cfa_offset -16
            .cfi_restore x29
            .cfi_restore x30
            mov x16, x0
            mov x0, x1
            br x16"
        ),
        ".cfi_endproc",
        sym prepare,
    )
}

unsafe extern "C" fn prepare(top: *mut c_void) -> Start {
    // SAFETY: `create` has written the value, and has given the stack to this thread alone.
    let (start, stack) = unsafe { (top.cast::<Start>().read(), SignalStack::from_raw(top)) };
    stack.give_to_this_thread();
    signal_stack::ensure();
    let thread = ThreadId::current();
    // A thread that gets no timer here is left to the census, which tells the user why.
    if let Some(Ok(Some(ticket))) = CLOCK.read(thread.0 as usize, |it| states::adopt(thread, 0, it))
    {
        TICKET.set(ptr::without_provenance_mut(ticket.0 as usize));
        if WAKE_AT_THREAD_START.load(Relaxed) && WAKE_AT_THREAD_START.swap(false, Relaxed) {
            WAKE_SAMPLING_THREAD.notify();
        }
    }
    start
}

unsafe extern "C" fn at_thread_end(ticket: *mut c_void) {
    let ticket = Ticket(ticket.addr() as u64);
    CLOCK.read(ticket.place(), |clock| {
        let Some(state) = ticket.state() else { return };
        if state.mode() != Mode::Timer {
            return ticket.release();
        }
        let used = CpuClock::of_thread(state.thread()).nanos();
        let assumed = if state.has_sampled.load(Relaxed) { clock.tick } else { 0 };
        ticket.release();
        ENDED[0].fetch_add(assumed, Relaxed);
        ENDED[1].fetch_add(used.min(clock.tick), Relaxed);
        FIRST_TICKS.fetch_add(used.min(clock.tick) as i64 - assumed as i64, Relaxed);
    });
}
