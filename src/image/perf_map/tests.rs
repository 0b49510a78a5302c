//! The map as compilers write it, and as others may leave it.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::*;

fn append(path: &Path, text: impl AsRef<[u8]>) -> File {
    let mut file = File::options().append(true).create(true).open(path).unwrap();
    file.set_permissions(Permissions::from_mode(0o644)).unwrap();
    file.write_all(text.as_ref()).unwrap();
    file
}

/// What a new round finds at each address: a name, `?` for none, or `-` if it is not listed.
fn round(map: &mut PerfMap, addresses: &[u64]) -> String {
    map.begin_round();
    let name = |&address| match map.find(RuntimeAddress(address)) {
        Generated::Function(function) => function.generated_name().unwrap().to_owned(),
        Generated::Nameless => "?".into(),
        Generated::Unlisted => "-".into(),
    };
    addresses.iter().map(name).collect::<Vec<_>>().join(",")
}

fn scratch() -> (tempfile::TempDir, PathBuf, PerfMap) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("perf.map");
    (folder, path.clone(), PerfMap::at(path))
}

#[test]
fn reads_the_lines_of_wasmtime_and_v8_and_skips_what_is_none() {
    let (_folder, path, mut map) = scratch();
    assert_eq!(round(&mut map, &[0x100]), "-");
    append(
        &path,
        "\u{feff}0x100 1a wasm[0]::function[1]\n2A0  0X10\tJS:*f /a b.js:1:2\r\n\nwords\n",
    );
    append(
        &path,
        b"300 0 empty\n400 ffffffffffffffff wraps\n500 8 \x1b[2J\xff\n600 8 [lost]\n700 8\n",
    );
    append(&path, format!("800 8 {}\n900 8 {}\n", "x".repeat(99_999), "y".repeat(9999)));
    assert_eq!(
        round(&mut map, &[0x119, 0x11a, 0x2a0, 0x300, 0x400, 0x500, 0x600, 0x700, 0x800]),
        "wasm[0]::function[1],-,JS:*f /a b.js:1:2,-,-, [2J\u{fffd},jit [lost],-,-"
    );
    assert_eq!(round(&mut map, &[0x900]), "y".repeat(506));
}

#[test]
fn a_torn_line_waits_for_its_end() {
    let (_folder, path, mut map) = scratch();
    append(&path, "100 10 one\n200 10 t");
    assert_eq!(round(&mut map, &[0x100, 0x200]), "one,-");
    append(&path, "wo\n");
    assert_eq!(round(&mut map, &[0x100, 0x200]), "one,two");
}

#[test]
fn a_later_line_overrides_but_names_no_stack_that_may_be_older() {
    let (_folder, path, mut map) = scratch();
    append(&path, "100 100 old\n");
    assert_eq!(round(&mut map, &[0x100, 0x150, 0x1f0]), "old,old,old");
    append(&path, "140 20 new\n");
    for expected in ["old,?,old", "old,?,old", "old,new,old"] {
        assert_eq!(round(&mut map, &[0x100, 0x150, 0x1f0]), expected);
    }
    fs::write(&path, "100 10 written anew, and longer than before\n").unwrap();
    assert_eq!(round(&mut map, &[0x100, 0x150]), "written anew, and longer than before,-");
}

#[test]
fn an_earlier_process_names_nothing_even_once_this_one_has_added_to_its_file() {
    let (_folder, path, _) = scratch();
    let long_ago = clock::process_start().unwrap() - Duration::from_secs(1);
    assert!(long_ago > SystemTime::now() - Duration::from_secs(3600));
    append(&path, "100 10 stale\n").set_modified(long_ago).unwrap();
    let mut map = PerfMap::at(path.clone());
    append(&path, "200 10 fresh\n");
    assert_eq!(round(&mut map, &[0x100, 0x200]), "-,fresh");
}

#[test]
fn what_another_could_have_put_there_is_not_read() {
    fn fifo(_: &Path, path: &Path) {
        assert!(std::process::Command::new("mkfifo").arg(path).status().unwrap().success());
    }
    let ways: [fn(&Path, &Path); 6] = [
        fifo,
        |_, path| fs::create_dir(path).unwrap(),
        |real, path| symlink(real, path).unwrap(),
        |real, path| fs::hard_link(real, path).unwrap(),
        |_, path| {
            append(path, "100 10 a\n").set_permissions(Permissions::from_mode(0o666)).unwrap()
        },
        // Only root can give a file away.
        |real, path| match chown(real, Some(65534), None) {
            Ok(()) => fs::rename(real, path).unwrap(),
            Err(_) => fifo(real, path),
        },
    ];
    for (index, put) in ways.into_iter().enumerate() {
        let (folder, path, mut map) = scratch();
        append(&folder.path().join("real"), "100 10 a\n");
        put(&folder.path().join("real"), &path);
        assert_eq!((&*round(&mut map, &[0x100]), map.has_warned), ("-", true), "{index}");
    }
}

#[test]
fn of_a_huge_file_the_latest_lines_are_kept_and_none_is_used_until_all_are_read() {
    let (_folder, path, mut map) = scratch();
    append(&path, "").set_len(1 << 40).unwrap();
    let count = MOST_LINES as u64 + 1000;
    append(&path, String::from_iter((0..count).map(|at| format!("{at:x}0 10 function {at}\n"))));
    let rounds = (1..20).find(|_| round(&mut map, &[16 * 1000]) != "-");
    assert_eq!(rounds, Some(9));
    let last = format!("-,function {}", count - 1);
    assert_eq!(round(&mut map, &[16 * 999, 16 * count - 1]), last);
    round(&mut map, &Vec::from_iter((count - 5000..count).map(|at| 16 * at)));
    assert!(map.contents.lines.capacity() <= MOST_LINES);
    assert!(map.contents.functions.capacity() <= MOST_FUNCTIONS);
}
