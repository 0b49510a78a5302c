//! These drive the symbolizer with libraries that are built here and described as if loaded.

use std::cell::Cell;
use std::fs;
use std::process::Command;
use std::rc::Rc;

use super::*;
use crate::image::{BEFORE_READ, ElfFile, ImageError, ImageKind, LoadBias};
use crate::profile::{Builder, Mapping, ValueType};
use crate::symbolize::frame::Interner;
use crate::symbolize::index::ImageIndex;
use crate::symbolize::inputs::ImageFiles;

const BUDGET: u64 = 32 << 20;
const BIAS: LoadBias = LoadBias(0x7f00_0000_0000);
const SOURCE: &str = "
    volatile int sink;
    static inline __attribute__((always_inline)) void inlined(int n) { sink = n * 3; }
    __attribute__((noinline)) static void local(int n) { inlined(n); sink += n; }
    void exported(int n) { local(n); }";

struct Library {
    folder: tempfile::TempDir,
    image: Arc<LoadedImage>,
    addresses: Vec<u64>,
}

impl Library {
    /// `after` is a shell command that may change `lib.so`.
    fn build(after: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("lib.c"), SOURCE).unwrap();
        run(&folder, &format!("cc -O2 -g -shared -fPIC -Wl,--build-id lib.c -o lib.so; {after}"));
        let file = ElfFile::open(&folder.path().join("lib.so")).unwrap();
        let text = file.section(".text").unwrap();
        let image = LoadedImage {
            id: ImageId(1),
            kind: ImageKind::Library,
            path: file.path.to_owned(),
            build_id: file.build_id.clone(),
            inode: Some(std::os::unix::fs::MetadataExt::ino(&file.path.metadata().unwrap())),
            bias: BIAS,
            segments: file.segments.to_vec(),
            eh_frame_hdr: None,
        };
        let addresses = (text.address.0..text.address.0 + text.size).collect();
        Self { folder, image: image.into(), addresses }
    }

    fn symbolize(&self, symbolizer: &mut Symbolizer, deadline: Option<Instant>) -> Seen {
        let mut builder = Builder::new([ValueType::new("samples", "count")]);
        let filename = builder.string("/lib.so");
        let mapping =
            builder.mapping(Mapping { memory_start: BIAS.0, filename, ..Mapping::default() });
        for address in &self.addresses {
            builder.location(Some(mapping), BIAS.0 + address, &[]);
        }
        let mut profile = builder.finish();
        let images = std::slice::from_ref(&self.image);
        let locations = Vec::from_iter(profile.locations().map(|(id, _)| id));
        let unnamed = &mut super::Unnamed { locations, ..Default::default() };
        let notices = symbolizer
            .symbolize(super::Effort::until(deadline), &mut profile.edit_symbols(), unnamed, images)
            .to_vec();
        let chain = |(_, location): (_, crate::profile::Location<'_>)| {
            let names = location.lines.iter().map(|line| profile.function_name(line.function));
            names.collect::<Vec<_>>().join("<")
        };
        let mapping = profile.mapping(mapping);
        let flags = (mapping.has_functions, mapping.has_line_numbers, mapping.has_inline_frames);
        Seen { chains: profile.locations().map(chain).collect(), flags, notices }
    }
}

fn run(folder: &tempfile::TempDir, script: &str) {
    let status = Command::new("sh").args(["-ec", script]).current_dir(folder).status();
    assert!(status.unwrap().success());
}

#[derive(Debug, PartialEq)]
struct Seen {
    chains: Vec<String>,
    flags: (bool, bool, bool),
    notices: Vec<String>,
}

impl Seen {
    fn has(&self, chain: &str) -> bool {
        self.chains.iter().any(|found| found == chain)
    }

    fn is_full(&self) -> bool {
        self.has("inlined<local") && self.flags == (true, true, true) && self.notices.is_empty()
    }

    fn is_names(&self) -> bool {
        self.has("local") && !self.has("inlined<local") && self.flags == (true, false, false)
    }

    fn is_bare(&self) -> bool {
        self.chains.iter().all(String::is_empty) && self.flags == (false, false, false)
    }
}

fn full() -> Symbolizer {
    Symbolizer::new(Symbols::Full, BUDGET)
}

#[test]
fn code_after_a_symbol_without_a_size_is_named_by_its_offset() {
    let library = Library::build("");
    // That is how the start-up code is.
    let second_byte = library.addresses[1];
    assert_eq!(library.symbolize(&mut full(), None).chains[1], format!("lib.so+{second_byte:#x}"));
}

#[test]
fn known_addresses_need_no_file() {
    let (library, mut symbolizer) = (Library::build(""), full());
    let first = library.symbolize(&mut symbolizer, None);
    run(&library.folder, "rm lib.so");
    assert_eq!(library.symbolize(&mut symbolizer, None), first);
}

#[test]
fn a_library_that_was_replaced_gets_no_names_until_it_is_back() {
    for build in ["", "objcopy -R .note.gnu.build-id lib.so"] {
        let (library, mut symbolizer) = (Library::build(build), full());
        let rebuild = "cc -O2 -g -shared -fPIC -Wl,--build-id -Dlocal=other lib.c -o lib.so";
        run(&library.folder, &format!("mv lib.so old; {rebuild}; {build}"));
        let [first, second] = [(); 2].map(|()| library.symbolize(&mut symbolizer, None));
        assert!(first.is_bare() && second.is_bare() && second.notices.is_empty());
        assert!(matches!(&first.notices[..], [it] if it.ends_with("not the build that ran")));
        run(&library.folder, "mv old lib.so");
        assert!(library.symbolize(&mut symbolizer, None).is_full());
    }
}

#[test]
fn a_small_budget_gives_names_and_says_so_once() {
    let bulky = "objcopy --dump-section .debug_str=strings lib.so; seq 1000000 >>strings
        objcopy --update-section .debug_str=strings lib.so; objcopy --compress-debug-sections lib.so";
    for (build, budget) in [("", 0), ("", 1 << 20), (bulky, 5 << 20)] {
        let (library, mut symbolizer) =
            (Library::build(build), Symbolizer::new(Symbols::Full, budget));
        let [first, second] = [(); 2].map(|()| library.symbolize(&mut symbolizer, None));
        assert!(first.is_names() && second.is_names() && second.notices.is_empty());
        assert!(
            matches!(&first.notices[..], [it] if it.contains("from `full` symbols to `names`"))
        );
        assert!(library.symbolize(&mut full(), None).is_full());
    }
}

#[test]
fn a_profile_that_outgrows_the_cache_gets_the_same_frames() {
    let (library, mut squeezed) = (Library::build(""), full());
    let expected = library.symbolize(&mut full(), None);
    assert!(library.addresses.len() > 2 * BATCH);
    squeezed.budget.cache = 4 << 10;
    for _ in 0..3 {
        assert_eq!(library.symbolize(&mut squeezed, None), expected);
    }
}

#[test]
fn a_missed_deadline_costs_only_that_call_its_lines() {
    let (library, mut symbolizer) = (Library::build(""), full());
    let hurried = library.symbolize(&mut symbolizer, Some(Instant::now()));
    assert!(hurried.is_names() && hurried.notices.is_empty());
    assert!(library.symbolize(&mut symbolizer, None).is_full());
}

const SEPARATE: &str =
    "objcopy --only-keep-debug lib.so lib.dbg; objcopy -S --add-gnu-debuglink=lib.dbg lib.so";

#[test]
fn a_debug_file_that_is_being_copied_is_used_again_afterwards() {
    let (mut library, mut symbolizer) = (Library::build(SEPARATE), full());
    let later = library.addresses.split_off(1);
    library.symbolize(&mut symbolizer, None);
    library.addresses = later;
    run(&library.folder, "cp lib.dbg whole; head -c 999 whole >lib.dbg");
    let seen = library.symbolize(&mut symbolizer, None);
    assert!(seen.has("exported") && !seen.has("local") && !seen.flags.0, "{seen:?}");
    run(&library.folder, "cp whole lib.dbg");
    assert!(library.symbolize(&mut symbolizer, None).is_full());
}

/// Changes the debug file before the n-th read, for every n.
#[test]
fn nothing_is_believed_of_a_file_that_changes_while_it_is_read() {
    let library = Library::build(SEPARATE);
    let path = library.folder.path().join("lib.dbg");
    let whole = fs::read(&path).unwrap();
    let renamed: Vec<u8> =
        whole.iter().map(|&byte| if byte == b'l' { b'X' } else { byte }).collect();
    let addresses: Vec<_> =
        library.addresses.iter().copied().map(crate::image::ElfAddress).collect();
    for replacement in [&[][..], &renamed] {
        for changed_at in 1.. {
            fs::write(&path, &whole).unwrap();
            // File times move in ticks.
            fs::File::open(&path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
            let (image, debug) = (library.image.open().unwrap(), ElfFile::open(&path).ok());
            let files = ImageFiles { image, debug };
            let reads = Rc::new(Cell::new(0));
            let (counter, path, replacement) = (reads.clone(), path.clone(), replacement.to_vec());
            BEFORE_READ.set(Box::new(move || {
                if counter.replace(counter.get() + 1) + 1 == changed_at {
                    fs::write(&path, &replacement).unwrap();
                }
            }));
            let (budget, search) = (&Budget::new(BUDGET), &Search::default());
            let options = LookupOptions { budget, search, wants_lines: true, deadline: None };
            let interner = &mut Interner::default();
            let result = ImageIndex::default().resolve(&files, &addresses, options, interner);
            if reads.get() < changed_at {
                assert!(result.is_ok() && changed_at > 5);
                break;
            }
            assert!(matches!(result, Err(ImageError::Changed)));
        }
    }
}

#[test]
fn the_code_behind_a_vdso_entry_that_only_jumps_has_its_name() {
    let mut library = Library::build("strip lib.so");
    let symbolize = |library: &Library| library.symbolize(&mut full(), None);
    let count = |seen: &Seen| seen.chains.iter().filter(|chain| *chain == "exported").count();
    let as_library = symbolize(&library);
    let image = Arc::make_mut(&mut library.image);
    (image.kind, image.path) =
        (ImageKind::Vdso(fs::read(&image.path).unwrap().into()), "[vdso]".into());
    let as_vdso = symbolize(&library);
    assert!(count(&as_vdso) > count(&as_library) + 8, "{as_vdso:?}");
    assert!(as_vdso.flags.0 && !as_library.flags.0);
}
