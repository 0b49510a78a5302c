//! Holds what is inferred against a walk that has all the registers, which a signal reveals.

use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::io::Read;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Condvar, Mutex, RwLock, mpsc};
use std::thread;
use std::time::Duration;

use super::*;
use crate::image::Loader;
use crate::os::activity::Activity;
use crate::os::task::ThreadId;
use crate::unwind::Method;

const FOR_GOOD: Duration = Duration::from_secs(1 << 20);

static REVEALED: [AtomicU64; CONTEXT_WORDS] = [const { AtomicU64::new(0) }; CONTEXT_WORDS];

extern "C" fn reveal(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel's argument.
    let registers = unsafe { Interrupted::from_context(context) };
    (REVEALED.iter().zip(registers.0)).for_each(|(word, value)| word.store(value, SeqCst));
}

/// The registers of a new thread, once it has gone to sleep in `sleep`. It never wakes.
fn registers_in(sleep: fn()) -> Interrupted {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        sender.send(ThreadId::current()).unwrap();
        loop {
            black_box(sleep)();
        }
    });
    let thread = receiver.recv().unwrap();
    let wait_until = |is_so: &dyn Fn() -> bool| {
        // Twice in a row, since a thread may also sleep in a page fault on its way.
        while !(0..2).all(|_| (thread::sleep(Duration::from_millis(5)), is_so()).1) {}
    };
    let sleeps = || Activity::roughly_of(thread).unwrap() != Activity::Running;
    wait_until(&sleeps);
    let program_counter = &REVEALED[cpu::PC.context_word()];
    program_counter.store(0, SeqCst);
    // SAFETY: zeros are valid for these structures. The handler only stores to atomics, and no other test uses the signal.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (reveal as *const () as usize, libc::SA_SIGINFO);
        libc::sigaction(libc::SIGURG, &action, std::ptr::null_mut());
        let (mut event, mut once): (libc::sigevent, libc::itimerspec) = std::mem::zeroed();
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, libc::SIGURG);
        (event.sigev_notify_thread_id, once.it_value.tv_nsec) = (thread.0 as c_int, 1);
        let mut timer = std::ptr::null_mut();
        assert_eq!(libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer), 0);
        libc::timer_settime(timer, 0, &once, std::ptr::null_mut());
    }
    wait_until(&|| program_counter.load(SeqCst) != 0 && sleeps());
    Interrupted(REVEALED.each_ref().map(|word| word.load(SeqCst)))
}

#[test]
fn the_stack_pointer_and_program_counter_give_the_same_stack_as_all_registers() {
    let images = Loader::default().poll().unwrap().images;
    let tables = Tables::empty(Method::Cfi).updated(&images, None);
    let memory = OwnMemory::open().unwrap();
    let ways: [(&str, fn()); 8] = [
        ("sleep", || thread::sleep(FOR_GOOD)),
        ("park", || {
            thread::park();
            black_box(());
        }),
        ("mutex", || {
            let lock = Mutex::new(());
            drop((lock.lock(), lock.lock()));
        }),
        ("rwlock", || {
            let lock = RwLock::new(());
            drop((lock.write(), lock.read()));
        }),
        ("condvar", || drop(Condvar::new().wait_timeout(Mutex::new(()).lock().unwrap(), FOR_GOOD))),
        ("parking_lot", || {
            let lock = parking_lot::Mutex::new(());
            drop((lock.lock(), lock.lock()));
        }),
        ("channel", || _ = mpsc::channel::<()>().1.recv()),
        ("pipe", || _ = std::io::pipe().unwrap().0.read_to_end(&mut Vec::new())),
    ];
    for (way, sleep) in ways {
        let registers = registers_in(sleep);
        let (expected, outcome) = frames(&tables, &registers, &mut CopiedStack::new(&memory), 99);
        assert_eq!(outcome.end, End::Root, "{way}");
        let (stack_pointer, program_counter) = (registers.get(cpu::SP), registers.get(cpu::PC));
        let position = Position { stack_pointer, program_counter };
        assert_eq!(walk_asleep(&tables, &memory, position, 99), (expected, outcome), "{way}");
    }
}
