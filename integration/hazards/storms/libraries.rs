//! Hosts that spend their time in real C libraries and their assembly: `in_library KIND PATH`.

use std::ffi::c_void;
use std::hint::black_box;
use std::mem::transmute;

use pilotlight::profile::{Kind, Marker};

use crate::argument;
use crate::inject::Ticket;
use crate::survival::FLOOD;
use crate::system::Library;
use crate::work::{fact, repeat_for, start_and_wait};

crate::scenarios![in_library];

unsafe extern "C" {
    /// libgcc's own answer to whether an address has CFI.
    fn _Unwind_Find_FDE(address: u64, bases: *mut [usize; 3]) -> *const c_void;
}

/// Calls a C function whose arguments and result are all integers or pointers.
macro_rules! call {
    ($library:expr, $name:literal $(, $argument:expr)*) => {{
        let mut arguments = [0_usize; 8];
        let given: &[usize] = &[$($argument as usize),*];
        arguments[..given.len()].copy_from_slice(given);
        call($library, $name, arguments)
    }};
}

#[inline(always)]
fn call(library: &Library, name: &str, [a, b, c, d, e, f, g, h]: [usize; 8]) -> usize {
    type Function = extern "C" fn(usize, usize, usize, usize, usize, usize, usize, usize) -> usize;
    // SAFETY: each use passes what the library documents, and spare arguments are ignored.
    unsafe { transmute::<*mut c_void, Function>(library.symbol(name))(a, b, c, d, e, f, g, h) }
}

/// Prints the share of the samples in `use_library` that lost it though libgcc knows their CFI,
/// and the share that lost it for lack of any.
fn in_library() {
    let library = Library::open(&argument::<String>(1));
    let agent = start_and_wait();
    let flood = Ticket::of_this_thread().flood(FLOOD);
    use_library(&argument::<String>(0), &library);
    drop(flood);
    let profile = agent.history(Kind::Cpu).unwrap();
    let (mut reached, mut failed, mut without_cfi) = (0, 0, 0);
    for sample in profile.samples() {
        let is_caller = |&frame| {
            profile
                .location(frame)
                .lines
                .iter()
                .any(|line| profile.function_name(line.function).ends_with("use_library"))
        };
        match *sample.stack {
            _ if sample.stack.iter().any(is_caller) => reached += sample.values[0],
            [.., last, root] if profile.marker(root) == Some(Marker::UnwindFailed) => {
                let place = profile.location(last);
                // SAFETY: libgcc takes any address, and writes three words.
                if unsafe { _Unwind_Find_FDE(place.address, &mut [0; 3]) }.is_null() {
                    without_cfi += sample.values[0];
                } else {
                    failed += sample.values[0];
                    let start = place
                        .mapping
                        .map(|id| profile.mapping(id))
                        .map_or(0, |m| m.memory_start - m.file_offset);
                    println!("lost at {:#x}", place.address - start);
                }
            }
            _ => {}
        }
    }
    fact("reached", reached);
    fact("failed", failed);
    fact("without cfi", without_cfi);
}

#[inline(never)]
fn use_library(kind: &str, library: &Library) {
    let text: Vec<u8> =
        (0..20_000_u64).flat_map(|n| (n * n % 7919).to_string().into_bytes()).collect();
    let mut output = vec![0_u8; 2 * text.len()];
    match kind {
        "crypto" => cryptography(library, &text, &mut output),
        "zstd" => repeat_for(0.6, || {
            let size = call!(
                library,
                "ZSTD_compress",
                output.as_mut_ptr(),
                output.len(),
                text.as_ptr(),
                text.len(),
                3
            );
            let mut copy = vec![0_u8; text.len()];
            call!(library, "ZSTD_decompress", copy.as_mut_ptr(), copy.len(), output.as_ptr(), size);
            assert_eq!(copy, text);
        }),
        _ => repeat_for(0.6, || {
            let script = c"create table t as with recursive n(i) as (select 1 union all select i + 1 from n where i < 5000)
                select i, hex(i * i) as h from n; create index x on t(h); select count(*) from t a, t b where a.h = b.h;";
            let mut database = 0_usize;
            call!(library, "sqlite3_open", c":memory:".as_ptr(), &raw mut database);
            assert_eq!(call!(library, "sqlite3_exec", database, script.as_ptr()) as i32, 0);
            call!(library, "sqlite3_close", database);
        }),
    }
    black_box(());
}

/// What a TLS service does, through the API that OpenSSL and aws-lc share.
#[inline(always)]
fn cryptography(library: &Library, text: &[u8], output: &mut [u8]) {
    const P256: usize = 415;
    let (key, out, mut length) = ([7_u8; 32], output.as_mut_ptr(), 0_i32);
    let succeeds = |result: usize| assert_eq!(result as i32, 1);
    for digest in ["EVP_sha1", "EVP_sha256", "EVP_sha512", "EVP_sha3_256"] {
        let digest = call(library, digest, [0; 8]);
        repeat_for(0.06, || {
            succeeds(call!(library, "EVP_Digest", text.as_ptr(), text.len(), out, 0, digest))
        });
    }
    for cipher in ["EVP_aes_128_gcm", "EVP_aes_256_ctr", "EVP_chacha20_poly1305"] {
        let (cipher, context) =
            (call(library, cipher, [0; 8]), call!(library, "EVP_CIPHER_CTX_new"));
        repeat_for(0.08, || {
            succeeds(call!(
                library,
                "EVP_EncryptInit_ex",
                context,
                cipher,
                0,
                key.as_ptr(),
                key.as_ptr()
            ));
            succeeds(call!(
                library,
                "EVP_EncryptUpdate",
                context,
                out,
                &raw mut length,
                text.as_ptr(),
                text.len()
            ));
        });
    }
    let curve = call!(library, "EC_KEY_new_by_curve_name", P256);
    repeat_for(0.2, || {
        succeeds(call!(library, "EC_KEY_generate_key", curve));
        succeeds(call!(
            library,
            "ECDSA_sign",
            0,
            key.as_ptr(),
            key.len(),
            out,
            &raw mut length,
            curve
        ));
        succeeds(call!(library, "ECDSA_verify", 0, key.as_ptr(), key.len(), out, length, curve));
    });
    let (rsa, exponent) = (call!(library, "RSA_new"), call!(library, "BN_new"));
    call!(library, "BN_set_word", exponent, 65_537);
    repeat_for(0.2, || succeeds(call!(library, "RSA_generate_key_ex", rsa, 2048, exponent)));
}
