//! Damaged files give fewer symbols and a reason, never a panic.

use std::cell::Cell;

use object::{Object, ObjectSection};
use pilotlight::symbolize::{Outcome, Resolver};

use crate::support::{Image, Workshop, has_chain};

thread_local!(static PANICS: Cell<usize> = const { Cell::new(0) });

/// Counts even the panics that get caught, since a host may be built with `panic = "abort"`.
fn count_panics() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            PANICS.set(PANICS.get() + 1);
            report(panic);
        }));
    });
}

/// Damages `victim` over and over, each time in one section or in the headers.
fn resolve_damaged(workshop: &Workshop, victim: &str) {
    count_panics();
    let image = Image::read(&workshop.path("small"));
    let addresses: Vec<_> = (image.text.start - 0x60..image.text.end).step_by(3).collect();
    let (intact, _) = image.resolve(Resolver::new(), addresses.iter().copied());
    let original = std::fs::read(workshop.path(victim)).unwrap();
    let file = object::read::elf::ElfFile64::<object::LittleEndian>::parse(&*original).unwrap();
    let parts = file.sections().filter_map(|section| section.file_range());
    let mut parts: Vec<_> =
        parts.map(|(start, len)| start as usize..(start + len) as usize).collect();
    parts.retain(|part| !part.is_empty());
    let section_headers = file.elf_header().e_shoff.get(object::LittleEndian) as usize;
    parts.extend([0..64, 64..700]);
    parts.extend(std::iter::repeat_n(section_headers..original.len(), 8));

    let rounds = std::env::var("DAMAGE_ROUNDS").map_or(800, |rounds| rounds.parse().unwrap());
    let mut noticed = 0;
    for seed in 0..rounds {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bytes = original.clone();
        let part = random.choice(&parts).unwrap();
        for _ in 0..random.usize(1..6) {
            let start = random.usize(part.clone());
            let end = (start + [1, 1, 1, 2, 4, 8, 10][random.usize(..7)]).min(bytes.len());
            let fill = [0, 0x7f, 0x80, 0xff, random.u8(..), random.u8(..32)][random.usize(..6)];
            bytes[start..end].fill(fill);
        }
        if seed % 50 == 0 {
            bytes.truncate(random.usize(..bytes.len()));
        }
        std::fs::write(workshop.path(victim), bytes).unwrap();
        let (frames, _) = image.resolve(Resolver::new(), addresses.iter().copied());
        noticed += u64::from(frames != intact);
        assert_eq!(PANICS.get(), 0, "seed {seed}");
    }
    assert!(noticed > rounds / 20, "the damage hardly ever reached what is read");
}

#[test]
fn damaged_dwarf_never_panics() {
    for flags in ["-gdwarf-4", "-gdwarf-5 -ffunction-sections", "-gz"] {
        resolve_damaged(&Workshop::with_small(flags), "small");
    }
}

#[test]
#[ignore = "needs LLVM and binutils: run .ci/tools/symbols"]
fn damaged_split_dwarf_zstd_and_xz_never_panic() {
    for (flags, change, victim) in [
        ("-gsplit-dwarf", ":", "small.dwo"),
        ("-gsplit-dwarf -gdwarf-4", "llvm-dwp -e small -o small.dwp; rm *.dwo", "small.dwp"),
        ("", "objcopy --compress-debug-sections=zstd small", "small"),
        ("", "xz -k small; objcopy -S --add-section .gnu_debugdata=small.xz small", "small"),
    ] {
        let workshop = Workshop::with_small(flags);
        workshop.run(change);
        resolve_damaged(&workshop, victim);
    }
}

#[test]
fn damaged_debug_info_leaves_the_names_and_is_reported() {
    let workshop = Workshop::with_small("");
    workshop.run("yes | head -c 999 >junk; objcopy --update-section .debug_info=junk small");
    let (all, report) = Image::read(&workshop.path("small")).resolve_all(Resolver::new());
    assert_eq!(report.outcome(), Outcome::Names);
    assert!(report.detail().contains("damaged (debug info)"), "{report}");
    assert!(has_chain(&all, &["hidden"]));
}
