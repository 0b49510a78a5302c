//! The system calls that the scenarios need, without `unsafe` at each use.

use std::ffi::{CString, c_int, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, mem, ptr, thread};

pub type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// A multiple of every page size.
pub const GUARD: usize = 64 << 10;

pub fn install(signal: c_int, handler: Handler, flags: c_int) {
    // SAFETY: a zeroed `sigaction` is valid, and the handler's signature is that of `SA_SIGINFO`.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler as usize, flags | libc::SA_SIGINFO);
        assert_eq!(libc::sigaction(signal, &action, ptr::null_mut()), 0);
    }
}

pub fn raise(signal: c_int) {
    // SAFETY: no memory is involved.
    assert_eq!(unsafe { libc::raise(signal) }, 0);
}

pub fn signal_set(signals: impl IntoIterator<Item = c_int>) -> libc::sigset_t {
    // SAFETY: a zeroed set is empty, and `sigaddset` refuses what it cannot add.
    unsafe {
        let mut set = mem::zeroed();
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(&mut set, signal));
        set
    }
}

pub fn block(signals: impl IntoIterator<Item = c_int>) {
    // SAFETY: reads the set.
    unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &signal_set(signals), ptr::null_mut()) };
}

pub fn unblock(signal: c_int) {
    // SAFETY: reads the set.
    unsafe { libc::pthread_sigmask(libc::SIG_UNBLOCK, &signal_set([signal]), ptr::null_mut()) };
}

pub fn is_on_alternate_stack() -> bool {
    // SAFETY: writes `current`.
    unsafe {
        let mut current: libc::stack_t = mem::zeroed();
        libc::sigaltstack(ptr::null(), &mut current);
        current.ss_flags & libc::SS_ONSTACK != 0
    }
}

/// Maps `size` bytes for good, above [`GUARD`] bytes that fault.
pub fn map_with_guard(size: usize) -> *mut u8 {
    let (access, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a fresh mapping.
    unsafe {
        let start = libc::mmap(ptr::null_mut(), GUARD + size, access, flags, -1, 0);
        assert!(start != libc::MAP_FAILED && libc::mprotect(start, GUARD, libc::PROT_NONE) == 0);
        start.cast::<u8>().add(GUARD)
    }
}

/// Gives this thread a fresh alternate stack, and returns a function that says how much was used.
pub fn use_alternate_stack(size: usize) -> impl Fn() -> usize {
    const PAINT: u8 = 0xa5;
    let start = map_with_guard(size);
    let stack = libc::stack_t { ss_sp: start.cast(), ss_flags: 0, ss_size: size };
    // SAFETY: the mapping is never freed.
    unsafe {
        start.write_bytes(PAINT, size);
        assert_eq!(libc::sigaltstack(&stack, ptr::null_mut()), 0);
    }
    // SAFETY: as above.
    let is_painted = move |&at: &usize| unsafe { start.add(at).read_volatile() } == PAINT;
    move || size - (0..size).take_while(is_painted).count()
}

/// A library that is unloaded on drop.
pub struct Library(*mut c_void);

impl Library {
    pub fn open(path: &str) -> Self {
        // SAFETY: the tests load only libraries whose initializers are harmless.
        let handle = unsafe { libc::dlopen(CString::new(path).unwrap().as_ptr(), libc::RTLD_LAZY) };
        assert!(!handle.is_null(), "cannot load {path}");
        Self(handle)
    }

    pub fn symbol(&self, name: &str) -> *mut c_void {
        // SAFETY: the handle is open.
        let symbol = unsafe { libc::dlsym(self.0, CString::new(name).unwrap().as_ptr()) };
        assert!(!symbol.is_null(), "no {name}");
        symbol
    }

    /// Calls `run` of `c/plugin.c`.
    pub fn run(&self) {
        // SAFETY: that is its signature.
        unsafe { mem::transmute::<*mut c_void, extern "C" fn()>(self.symbol("run"))() }
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: none of its code is running.
        unsafe { libc::dlclose(self.0) };
    }
}

/// Runs `child` in a forked process, which must succeed, and is killed if it hangs.
pub fn in_a_fork(child: impl FnOnce()) {
    // SAFETY: that a child can carry on is what is being tested.
    unsafe {
        let pid = libc::fork();
        if pid == 0 {
            libc::alarm(120);
            child();
            libc::_exit(0);
        }
        let mut status = -1;
        while libc::waitpid(pid, &mut status, 0) != pid {
            assert_eq!(std::io::Error::last_os_error().raw_os_error(), Some(libc::EINTR));
        }
        assert_eq!(status, 0, "the child's wait status");
    }
}

/// Leaves root for a user that nothing else runs as, but can still write the profiles.
pub fn become_nobody() {
    // SAFETY: no memory is involved.
    if unsafe { libc::geteuid() } != 0 {
        return;
    }
    let user = 1_000_000 + std::process::id();
    let profiles = std::path::PathBuf::from(std::env::var_os("PILOTLIGHT_DIR").unwrap());
    std::os::unix::fs::chown(profiles.parent().unwrap(), Some(user), Some(user)).unwrap();
    // SAFETY: as above.
    assert!(unsafe { libc::setgid(user) == 0 && libc::setuid(user) == 0 });
}

/// Gives every thread a seccomp filter that answers these calls with `action`.
pub fn filter_calls(calls: &[libc::c_long], action: u32) {
    let step = |code: u32, k: u32, jt: usize| libc::sock_filter {
        code: code as u16,
        k,
        jt: jt as u8,
        jf: 0,
    };
    let test = |(index, &call): (usize, &libc::c_long)| {
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, call as u32, calls.len() - index)
    };
    let mut filter = vec![step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
    filter.extend(calls.iter().enumerate().map(test));
    filter.extend([libc::SECCOMP_RET_ALLOW, action].map(|answer| step(libc::BPF_RET, answer, 0)));
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_TSYNC);
    // SAFETY: the kernel copies the program.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        assert_eq!(libc::syscall(libc::SYS_seccomp, mode, flags, &program), 0);
    }
}

/// Sets `ulimit -n`, as far as the hard limit allows.
pub fn allow_descriptors(count: u64) {
    // SAFETY: a zeroed limit is valid, and the calls read or write only that.
    unsafe {
        let mut limit = mem::zeroed();
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
        limit.rlim_cur = limit.rlim_max.min(count);
        assert_eq!(libc::setrlimit(libc::RLIMIT_NOFILE, &limit), 0);
    }
}

pub fn status_field(path: &str, name: &str) -> String {
    let status = fs::read_to_string(path).unwrap();
    status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim().to_owned()
}

/// Repeats each of `steps` on a thread of its own, for as long as `work` takes.
pub fn beside<T>(steps: &[&(dyn Fn() + Sync)], work: impl FnOnce() -> T) -> T {
    struct Done<'a>(&'a AtomicBool);
    impl Drop for Done<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        let _done = Done(&done);
        for step in steps {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    step();
                }
            });
        }
        work()
    })
}
