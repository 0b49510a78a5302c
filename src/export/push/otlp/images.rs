//! What OTLP wants to know of images and frames, and a pprof file does not say.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};

use crate::profile::{Location, Mapping, MappingId, Origin, Profile};

/// The name and the value of the attribute that identifies a mapping's image.
pub(super) fn id(
    profile: &Profile,
    mapping: &Mapping,
    origin: &Origin,
) -> Option<(&'static str, String)> {
    let (build_id, path) = (profile.string(mapping.build_id), profile.string(mapping.filename));
    if !build_id.is_empty() {
        return Some(("process.executable.build_id.gnu", build_id.into()));
    }
    let hash = (is_this_process(origin) && is_loaded(path)).then(|| head_tail_hash(path))?;
    Some(("process.executable.build_id.htlhash", hash.ok()?))
}

#[cfg(sampling)]
fn is_this_process(origin: &Origin) -> bool {
    origin.process == Some(crate::os::random::process_id())
}

#[cfg(not(sampling))]
fn is_this_process(_: &Origin) -> bool {
    false
}

/// The kernel writes `(deleted)` after the path of a file that a deploy has replaced.
fn is_loaded(path: &str) -> bool {
    let (maps, ending) = (fs::read("/proc/self/maps").unwrap_or_default(), format!(" {path}"));
    path.starts_with('/')
        && maps.split(|&byte| byte == b'\n').any(|line| line.ends_with(ending.as_bytes()))
}

/// Half of the SHA-256 of a file's first page, its last page and its length.
fn head_tail_hash(path: &str) -> io::Result<String> {
    const PAGE: u64 = 4096;
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    let length = file.metadata()?.len();
    for start in [0, length.saturating_sub(PAGE)] {
        file.seek(SeekFrom::Start(start))?;
        (&file).take(PAGE).read_to_end(&mut bytes)?;
    }
    bytes.extend(length.to_be_bytes());
    let digest = ring::digest::digest(&ring::digest::SHA256, &bytes);
    Ok(digest.as_ref()[..16].iter().map(|byte| format!("{byte:02x}")).collect())
}

/// Tells Rust from other code by its source file. A frame without one is Rust if its name has a path,
/// and its image has Rust's standard library.
pub(super) struct FrameTypes<'a> {
    profile: &'a Profile,
    rust_images: HashSet<Option<MappingId>>,
}

impl<'a> FrameTypes<'a> {
    pub(super) fn new(profile: &'a Profile) -> Self {
        const ONLY_IN_RUST: [&str; 4] = ["core::ops::", "std::rt::", "std::sys::", "alloc::"];
        let is_rusts = profile.functions_named(|name| {
            ONLY_IN_RUST.iter().any(|path| name.trim_start_matches('<').starts_with(path))
        });
        let of_rust = profile.locations().filter(|(_, location)| {
            location.lines.iter().any(|line| is_rusts[line.function.index()])
        });
        Self { profile, rust_images: of_rust.map(|(_, location)| location.mapping).collect() }
    }

    pub(super) fn of(&self, location: Location<'_>) -> &'static str {
        let is_rust = location.lines.last().is_some_and(|line| {
            match self.profile.string(self.profile.function(line.function).filename) {
                "" => {
                    self.profile.function_name(line.function).contains("::")
                        && self.rust_images.contains(&location.mapping)
                }
                file => file.ends_with(".rs"),
            }
        });
        if is_rust { "rust" } else { "native" }
    }
}
