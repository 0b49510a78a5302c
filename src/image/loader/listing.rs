//! The only code that enters the loader or reads an image's pages.
//!
//! 1. Pages are read inside `dl_iterate_phdr`, whose lock keeps `dlclose` from unmapping them.
//! 2. Each page is probed first, because reading a file that `cp` has truncated raises SIGBUS.
//! 3. Nothing is allocated under that lock: a profiling allocator may hold its own while it waits
//!    for the loader's.
//! 4. The only write is a [`LoadMark`], in bytes that belong to nothing.
//! 5. No `fork` happens meanwhile, or the child would find the loader locked for good.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::{ControlFlow, Range};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use libc::{Elf64_Phdr, dl_phdr_info};

use crate::image::mapped::Mapped;
use crate::image::{
    BuildId, ElfAddress, FileOffset, LoadBias, LoadedImage, RuntimeAddress, Segment,
};
use crate::os::{fork, probe, process, syscall};

/// Notes are a few dozen bytes; a header that claims more is not worth following.
const MAX_NOTE_BYTES: u64 = 4096;

/// How often the loader has loaded and unloaded an image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Counters {
    pub loads: u64,
    unloads: u64,
}

impl Counters {
    fn of(image: &dl_phdr_info) -> Self {
        Self { loads: image.dlpi_adds, unloads: image.dlpi_subs }
    }
}

/// Tells one load of a library from the next at the same address, which the loader does not.
///
/// It stands in the padding between the end of the library's last segment and the end of that page.
/// The loader maps the page afresh for each load, so a mark that is still there proves that the library
/// has stayed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct LoadMark(pub u64);

/// What the loader says about one image.
#[derive(Default)]
pub(super) struct Listed {
    pub name: Vec<u8>,
    pub bias: LoadBias,
    pub segments: Vec<Segment>,
    pub eh_frame_hdr: Option<ElfAddress>,
    pub build_id: Option<BuildId>,
    pub mark: Option<LoadMark>,
}

pub(super) fn counters() -> Counters {
    let mut counters = Counters::default();
    for_each_image(|image| {
        counters = Counters::of(image);
        ControlFlow::Break(())
    });
    counters
}

/// One fact, copied under the lock. Ranges are in the byte buffer beside it.
enum Fact {
    Image { name: Range<usize>, bias: LoadBias, mark: Option<LoadMark> },
    Header(Elf64_Phdr),
    Notes { bytes: Range<usize>, align: u64 },
}

pub(super) fn list() -> (Counters, Vec<Listed>) {
    let mut room = 256;
    loop {
        let (mut facts, mut bytes) = (Vec::with_capacity(room), Vec::with_capacity(room * 32));
        let (mut counters, mut complete) = (Counters::default(), true);
        let (loader, mut is_past_the_loader) = (process::auxiliary(libc::AT_BASE), false);
        for_each_image(|image| {
            counters = Counters::of(image);
            // What comes before the loader itself is never unloaded.
            let mark = if is_past_the_loader { mark_load(image) } else { None };
            is_past_the_loader |= image.dlpi_addr == loader && loader != 0;
            complete = copy_facts(image, mark, &mut facts, &mut bytes).is_some();
            if complete { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        if complete {
            return (counters, assemble(facts, &bytes));
        }
        room *= 4;
    }
}

/// `None` if a buffer is too small.
fn copy_facts(
    image: &dl_phdr_info,
    mark: Option<LoadMark>,
    facts: &mut Vec<Fact>,
    bytes: &mut Vec<u8>,
) -> Option<()> {
    let mut push = |fact| (facts.len() < facts.capacity()).then(|| facts.push(fact));
    let mut copy = |from: &[u8]| {
        let range = bytes.len()..bytes.len() + from.len();
        (range.end <= bytes.capacity()).then(|| bytes.extend_from_slice(from)).map(|()| range)
    };
    // SAFETY: rule 1; the loader's name is a C string.
    let name = (!image.dlpi_name.is_null()).then(|| unsafe { CStr::from_ptr(image.dlpi_name) });
    let bias = LoadBias(image.dlpi_addr);
    push(Fact::Image { name: copy(name.unwrap_or_default().to_bytes())?, bias, mark })?;
    for header in headers(image) {
        push(Fact::Header(*header))?;
        if header.p_type == libc::PT_NOTE {
            let start = bias.to_runtime(ElfAddress(header.p_vaddr));
            // SAFETY: rule 1.
            let notes = unsafe { readable(start, header.p_filesz.min(MAX_NOTE_BYTES)) };
            push(Fact::Notes { bytes: copy(notes)?, align: header.p_align })?;
        }
    }
    Some(())
}

/// The image's mark, which is written now if it has none. `None` if it has no room for one.
fn mark_load(image: &dl_phdr_info) -> Option<LoadMark> {
    const SIGNATURE: u64 = u64::from_le_bytes(*b"pilotlgt");
    static NEXT: AtomicU64 = AtomicU64::new(0);
    // musl gives the padding to its allocator, and never unloads.
    let segments = headers(image).iter().filter(|_| cfg!(target_env = "gnu"));
    let last = segments.filter(|it| it.p_type == libc::PT_LOAD).max_by_key(|it| it.p_vaddr)?;
    let end = image.dlpi_addr.checked_add(last.p_vaddr)?.checked_add(last.p_memsz)?;
    let place = end.checked_next_multiple_of(probe::PAGE)?.checked_sub(16)?;
    if place < end || last.p_flags & libc::PF_W == 0 || !probe::is_readable(place) {
        return None;
    }
    let words = place as *mut [u64; 2];
    // SAFETY: rules 1, 2 and 4. The kernel writes the place first, and fails if it is read-only.
    unsafe {
        if words.read_volatile()[0] != SIGNATURE {
            let arguments = [libc::CLOCK_MONOTONIC as usize, place as usize, 0, 0];
            (syscall::raw(libc::SYS_clock_gettime, arguments) == 0).then_some(())?;
            words.write_volatile([SIGNATURE, NEXT.fetch_add(1, Relaxed)]);
        }
        Some(LoadMark(words.read_volatile()[1]))
    }
}

fn assemble(facts: Vec<Fact>, bytes: &[u8]) -> Vec<Listed> {
    let mut images: Vec<Listed> = Vec::new();
    for fact in facts {
        match (fact, images.last_mut()) {
            (Fact::Image { name, bias, mark }, _) => {
                images.push(Listed { name: bytes[name].to_vec(), bias, mark, ..Listed::default() });
            }
            (Fact::Header(header), Some(image)) if header.p_type == libc::PT_LOAD => {
                image.segments.push(Segment {
                    address: ElfAddress(header.p_vaddr),
                    offset: FileOffset(header.p_offset),
                    size: header.p_filesz,
                    executable: header.p_flags & libc::PF_X != 0,
                });
            }
            (Fact::Header(header), Some(image)) if header.p_type == libc::PT_GNU_EH_FRAME => {
                image.eh_frame_hdr = Some(ElfAddress(header.p_vaddr));
            }
            (Fact::Notes { bytes: notes, align }, Some(image)) if image.build_id.is_none() => {
                image.build_id = BuildId::from_notes(&bytes[notes], align);
            }
            _ => {}
        }
    }
    images
}

/// Copies up to `most` bytes of a segment of `image`, for when its file is gone. The result is
/// empty if the image is no longer loaded.
pub(crate) fn copy_from_memory(image: &LoadedImage, start: ElfAddress, most: u64) -> Vec<u8> {
    let rest = |address: u64, size: u64| size.checked_sub(start.0.checked_sub(address)?);
    let length = image.segments.iter().find_map(|segment| rest(segment.address.0, segment.size));
    let length = length.unwrap_or(0).min(most);
    let mut copy = Vec::with_capacity(length as usize);
    for_each_image(|loaded| {
        let holds_it = |header: &Elf64_Phdr| {
            header.p_type == libc::PT_LOAD && rest(header.p_vaddr, header.p_filesz) >= Some(length)
        };
        if loaded.dlpi_addr != image.bias.0 || !headers(loaded).iter().any(holds_it) {
            return ControlFlow::Continue(());
        }
        // SAFETY: rule 1; the bytes lie in a segment of this image.
        copy.extend_from_slice(unsafe { readable(image.bias.to_runtime(start), length) });
        ControlFlow::Break(())
    });
    copy
}

/// A mapping of the whole file of the image that is loaded where `image` was.
pub(in crate::image) fn map_file(image: &LoadedImage) -> Option<Mapped> {
    const DT_TEXTREL: u64 = 22;
    let mut mapped = None;
    for_each_image(|loaded| {
        if loaded.dlpi_addr != image.bias.0 {
            return ControlFlow::Continue(());
        }
        let find = |kind| headers(loaded).iter().find(|header| header.p_type == kind);
        let start = |header: &Elf64_Phdr| image.bias.to_runtime(ElfAddress(header.p_vaddr));
        // SAFETY: rule 1. Any bytes are valid entries.
        let entries = |it| unsafe { readable(start(it), it.p_filesz).align_to::<[u64; 2]>().1 };
        let is_patched = find(libc::PT_DYNAMIC)
            .is_some_and(|dynamic| entries(dynamic).iter().any(|entry| entry[0] == DT_TEXTREL));
        let first = find(libc::PT_LOAD).filter(|it| (it.p_offset, it.p_flags) == (0, libc::PF_R));
        // SAFETY: rule 1. The loader writes to a read-only segment only for text relocations, and
        // debuggers and hooks write to code, of which this one has none.
        mapped =
            first.filter(|_| !is_patched).and_then(|it| unsafe { Mapped::duplicate(start(it).0) });
        ControlFlow::Break(())
    });
    mapped?.grow()
}

/// Copies the kernel's library, which is mapped whole, its section headers last.
pub(super) fn copy_vdso(start: RuntimeAddress) -> Box<[u8]> {
    // SAFETY: the vDSO is never unmapped, and begins with its aligned ELF header.
    unsafe {
        let header = &*(start.0 as *const libc::Elf64_Ehdr);
        let size = header.e_shoff + u64::from(header.e_shnum) * u64::from(header.e_shentsize);
        readable(start, size).into()
    }
}

/// The path by which the program was executed, for when there is no `/proc`.
pub(super) fn program_name() -> PathBuf {
    let name = process::auxiliary(libc::AT_EXECFN) as *const libc::c_char;
    // SAFETY: the kernel put a C string there, on the main thread's stack, which is never unmapped.
    let name = if name.is_null() { c"[executable]" } else { unsafe { CStr::from_ptr(name) } };
    OsStr::from_bytes(name.to_bytes()).into()
}

fn headers(image: &dl_phdr_info) -> &[Elf64_Phdr] {
    let size = u64::from(image.dlpi_phnum) * size_of::<Elf64_Phdr>() as u64;
    // SAFETY: rule 1, as `image` is only ever lent by `for_each_image`. Any bytes are a valid header.
    unsafe { readable(RuntimeAddress(image.dlpi_phdr as u64), size).align_to().1 }
}

/// The bytes at `start`, or none if a page of them cannot be read.
///
/// # Safety
/// Nothing may unmap or write them while the result lives.
unsafe fn readable<'a>(start: RuntimeAddress, length: u64) -> &'a [u8] {
    let pages = probe::page_of(start.0)..start.0.saturating_add(length);
    if length == 0 || !pages.step_by(probe::PAGE as usize).all(probe::is_readable) {
        return &[];
    }
    // SAFETY: rule 2, and the caller's promise.
    unsafe { std::slice::from_raw_parts(start.0 as *const u8, length as usize) }
}

fn for_each_image<F: FnMut(&dl_phdr_info) -> ControlFlow<()>>(mut visit: F) {
    unsafe extern "C" fn callback<F: FnMut(&dl_phdr_info) -> ControlFlow<()>>(
        image: *mut dl_phdr_info,
        _size: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, and our own pointer back.
        unsafe { (*visit.cast::<F>())(&*image).is_break().into() }
    }
    // SAFETY: `visit` outlives the call, and is the `F` that the callback takes it for.
    let has_stopped = fork::postponed(|| unsafe {
        libc::dl_iterate_phdr(Some(callback::<F>), (&raw mut visit).cast()) != 0
    });
    // With no loader, musl lists only the program.
    if cfg!(target_env = "musl") && !has_stopped && process::auxiliary(libc::AT_BASE) == 0 {
        let _ = describe_vdso().map(|vdso| visit(&vdso));
    }
}

fn describe_vdso() -> Option<dl_phdr_info> {
    let start = process::auxiliary(libc::AT_SYSINFO_EHDR);
    // SAFETY: the vDSO is never unmapped, and begins with its aligned ELF header. Zeros are valid.
    let (header, mut vdso): (_, dl_phdr_info) =
        unsafe { ((start as *const libc::Elf64_Ehdr).as_ref()?, std::mem::zeroed()) };
    (vdso.dlpi_phdr, vdso.dlpi_phnum) = ((start + header.e_phoff) as *const _, header.e_phnum);
    let first = headers(&vdso).iter().find(|header| header.p_type == libc::PT_LOAD)?;
    vdso.dlpi_addr = start.wrapping_sub(first.p_vaddr);
    Some(vdso)
}
