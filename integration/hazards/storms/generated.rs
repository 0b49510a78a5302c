//! Hosts that run code made at run time, and list it in `/tmp/perf-PID.map`.

use std::ffi::c_void;
use std::hint::black_box;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;
use std::{fs, mem, ptr, thread};

use crate::argument;
use crate::system::{Library, map_with_guard};
use crate::work::{burners, callers, profiled, repeat_for};

crate::scenarios![generated_code, in_wasmtime];

burners!(called_by_generated_code);
callers!(first_turn, second_turn, unlisted_turn, sleeping_turn, into_wasmtime);

/// Calls its first argument as many times as its second says, with a frame pointer and no CFI.
#[cfg(target_arch = "x86_64")]
const CALLER: &[u8] = &[
    0x55, 0x48, 0x89, 0xe5, 0x57, 0x56, // push rbp; mov rbp, rsp; push rdi; push rsi
    0xff, 0x55, 0xf8, // call [rbp - 8]
    0x48, 0xff, 0x4d, 0xf0, 0x75, 0xf7, // dec qword [rbp - 16]; jnz
    0xc9, 0xc3, // leave; ret
];
/// Nothing but a prologue and an epilogue.
#[cfg(target_arch = "x86_64")]
const LEAF: &[u8] = &[0x55, 0x48, 0x89, 0xe5, 0x5d, 0xc3];

#[cfg(target_arch = "aarch64")]
const CALLER: &[u32] = &[
    0xa9bf7bfd, 0x910003fd,
    0xa9bf07e0, // stp x29, x30, [sp, -16]!; mov x29, sp; stp x0, x1, [sp, -16]!
    0xf94003e0, 0xd63f0000, // ldr x0, [sp]; blr x0
    0xf94007e1, 0xf1000421, 0xf90007e1,
    0x54ffff61, // ldr x1, [sp, 8]; subs x1, x1, 1; str; b.ne
    0x910043ff, 0xa8c17bfd, 0xd65f03c0, // add sp, sp, 16; ldp x29, x30, [sp], 16; ret
];
#[cfg(target_arch = "aarch64")]
const LEAF: &[u32] = &[0xa9bf7bfd, 0x910003fd, 0xa8c17bfd, 0xd65f03c0];

type Leaf = extern "C" fn();
type Caller = extern "C" fn(Leaf, usize);

fn map_path() -> String {
    format!("/tmp/perf-{}.map", std::process::id())
}

fn generate<T>(code: &[T]) -> *mut c_void {
    const SIZE: usize = 64 << 10;
    let place = map_with_guard(SIZE);
    // SAFETY: the mapping is new and large enough. Making it executable also flushes the caches.
    unsafe {
        place.copy_from(code.as_ptr().cast(), size_of_val(code));
        assert_eq!(libc::mprotect(place.cast(), SIZE, libc::PROT_READ | libc::PROT_EXEC), 0);
    }
    place.cast()
}

fn generated_code() {
    extern "C" fn work() {
        called_by_generated_code(0.01);
        black_box(());
    }
    extern "C" fn sleep() {
        thread::sleep(Duration::from_millis(800));
    }
    let _ = fs::remove_file(map_path());
    profiled(|agent| {
        let (listed, unlisted, leaf) = (generate(CALLER), generate(CALLER), generate(LEAF));
        let mut map =
            fs::File::options().append(true).create_new(true).mode(0o644).open(map_path());
        let mut list = |code: *mut c_void, name: &str| {
            map.as_mut().unwrap().write_all(format!("{code:p} 40 {name}\n").as_bytes()).unwrap();
        };
        list(listed, "first_caller");
        list(leaf, "generated_leaf");
        // SAFETY: the code above has these signatures.
        let ([listed_caller, unlisted], leaf) = unsafe {
            let callers =
                [listed, unlisted].map(|code| mem::transmute::<*mut c_void, Caller>(code));
            (callers, mem::transmute::<*mut c_void, Leaf>(leaf))
        };
        first_turn(|| repeat_for(0.4, || listed_caller(leaf, 100_000)));
        first_turn(|| listed_caller(work, 20));
        sleeping_turn(|| listed_caller(sleep, 1));
        agent.flush().unwrap();
        unlisted_turn(|| unlisted(work, 20));
        // The agent has yet to see these samples when the name changes.
        first_turn(|| listed_caller(work, 5));
        list(listed, "second_caller");
        for _ in 0..3 {
            second_turn(|| listed_caller(work, 5));
            agent.flush().unwrap();
        }
        second_turn(|| listed_caller(work, 20));
    });
    fs::remove_file(map_path()).unwrap();
}

/// Runs WebAssembly through the C API in the library that is the argument.
fn in_wasmtime() {
    const PERF_MAP: usize = 3;
    const MODULE: &str = r#"(module
        (func $fibonacci (param i32) (result i32)
            (if (result i32) (i32.lt_u (local.get 0) (i32.const 2)) (then (local.get 0)) (else
                (i32.add (call $fibonacci (i32.sub (local.get 0) (i32.const 1)))
                         (call $fibonacci (i32.sub (local.get 0) (i32.const 2)))))))
        (func $tiny (param i32) (result i32) (i32.add (local.get 0) (i32.const 1)))
        (func $count (local i32)
            (loop (br_if 0 (i32.lt_u (local.tee 0 (call $tiny (local.get 0))) (i32.const 3000000)))))
        (func $begin (export "begin") (drop (call $fibonacci (i32.const 30))) (call $count)))"#;
    let library = Library::open(&argument::<String>(0));
    // Every argument and result of these functions is a word.
    let call = |name: &str, given: &[usize]| {
        type Function = extern "C" fn(usize, usize, usize, usize, usize, usize, usize) -> usize;
        // SAFETY: the calls below follow the API, which ignores the spare arguments.
        let function = unsafe { mem::transmute::<*mut c_void, Function>(library.symbol(name)) };
        let [a, b, c, d, e, f, g] = std::array::from_fn(|at| given.get(at).copied().unwrap_or(0));
        function(a, b, c, d, e, f, g)
    };
    let out = |place: &mut [usize; 8]| ptr::from_mut(place).expose_provenance();
    let [mut binary, mut module, mut instance, mut export, mut trap] = [[0; 8]; 5];
    profiled(|_| {
        let config = call("wasm_config_new", &[]);
        call("wasmtime_config_profiler_set", &[config, PERF_MAP]);
        let engine = call("wasm_engine_new_with_config", &[config]);
        let store = call("wasmtime_store_context", &[call("wasmtime_store_new", &[engine])]);
        let must = |name, given: &[usize]| assert_eq!(call(name, given), 0, "{name}");
        must("wasmtime_wat2wasm", &[MODULE.as_ptr() as usize, MODULE.len(), out(&mut binary)]);
        must("wasmtime_module_new", &[engine, binary[1], binary[0], out(&mut module)]);
        let (instance, trap, export) = (out(&mut instance), out(&mut trap), out(&mut export));
        must("wasmtime_instance_new", &[store, module[0], 8, 0, instance, trap]);
        call(
            "wasmtime_instance_export_get",
            &[store, instance, c"begin".as_ptr() as usize, 5, export],
        );
        // Gives the agent time to compile the library's tables.
        thread::sleep(Duration::from_secs(5));
        let run = || must("wasmtime_func_call", &[store, export + 8, 8, 0, 8, 0, trap]);
        into_wasmtime(|| repeat_for(5.0, run));
    });
    fs::remove_file(map_path()).unwrap();
}
