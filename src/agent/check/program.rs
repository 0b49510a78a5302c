//! Whether an executable can be unwound and named.

use std::path::Path;

use gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};

use super::{Finding, Verdict};
use crate::agent::config::Config;
use crate::agent::{Symbols, Unwind};
use crate::image::{Cpu, ElfFile, Search};

/// Padding and the linker's stubs have no tables even in a good build.
const ENOUGH_COVERAGE_PERCENT: u64 = 85;

pub(super) fn check(path: &Path, config: &Config) -> Vec<Finding> {
    let unusable =
        |why: String| vec![Verdict::Fail.on("program", format!("{}: {why}", path.display()))];
    match ElfFile::open(path) {
        Err(error) => unusable(error.to_string()),
        Ok(file) if file.cpu == Cpu::Other => {
            unusable("only x86_64 and aarch64 are sampled".into())
        }
        Ok(file) => vec![unwinding(&file, config.unwind), symbols(&file, config.symbols)],
    }
}

fn unwinding(file: &ElfFile, unwind: Unwind) -> Finding {
    const TOPIC: &str = "unwinding";
    const CURE: &str = "build with RUSTFLAGS=\"-C force-unwind-tables=yes\"";
    if unwind == Unwind::Fp {
        let needs =
            "PILOTLIGHT_UNWIND=fp needs -C force-frame-pointers=yes, which the file does not show";
        return Verdict::Warn.on(TOPIC, needs);
    }
    if file.sections.is_empty() {
        return Verdict::Warn.on(TOPIC, "the file has no section headers to find the tables by");
    }
    match coverage_percent(file).unwrap_or(0) {
        0 => Verdict::Fail.on(TOPIC, format!("there are no unwind tables (.eh_frame): {CURE}")),
        percent @ ..ENOUGH_COVERAGE_PERCENT => Verdict::Warn
            .on(TOPIC, format!("unwind tables cover only {percent}% of the code: {CURE}")),
        percent => Verdict::Ok.on(TOPIC, format!("unwind tables cover {percent}% of the code")),
    }
}

/// With `panic = "abort"`, some compilers leave tables for the standard library alone.
fn coverage_percent(file: &ElfFile) -> Option<u64> {
    let section = file.section(".eh_frame").filter(|section| section.has_bytes)?;
    let bytes = file.read(section.offset, section.size).ok()?;
    let tables = EhFrame::new(&bytes, LittleEndian);
    let bases = BaseAddresses::default().set_eh_frame(section.address.0);
    let (mut entries, mut covered) = (tables.entries(&bases), 0_u128);
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(function) = entry {
            covered += function.parse(EhFrame::cie_from_offset).map_or(0, |it| it.len().into());
        }
    }
    let code = file.sections.iter().filter(|section| section.executable);
    let code: u128 = code.map(|section| u128::from(section.size)).sum();
    Some((covered * 100).checked_div(code)?.min(100) as u64)
}

fn symbols(file: &ElfFile, wanted: Symbols) -> Finding {
    const TOPIC: &str = "symbols";
    let path = file.path.canonicalize().unwrap_or_else(|_| file.path.clone());
    let search = || Search::default().debug_file(file, &path, None);
    let debug = (!file.has_dwarf()).then(search).flatten();
    let source = debug.as_ref().unwrap_or(file);
    let place = source.path.display();
    let has_names = source.has_symbol_table() || file.section(".gnu_debugdata").is_some();
    let (verdict, message) = match (wanted, file.build_id.as_ref()) {
        (Symbols::Full, _) if source.has_dwarf() => {
            (Verdict::Ok, format!("names, lines and inlined frames are in {place}"))
        }
        (Symbols::Full | Symbols::Names, _) if has_names => {
            let more = "; for lines and inlined frames, build with `debug = \"line-tables-only\"`";
            let more = if wanted == Symbols::Full { more } else { "" };
            (Verdict::Ok, format!("function names are in {place}{more}"))
        }
        (Symbols::None, Some(id)) => {
            (Verdict::Ok, format!("profiles will hold addresses, to be resolved by build id {id}"))
        }
        (_, Some(id)) => (
            Verdict::Warn,
            format!(
                "it is stripped, so profiles will hold addresses: keep a debug file of build id {id}"
            ),
        ),
        (_, None) => (
            Verdict::Fail,
            "profiles will hold addresses, and there is no build id to resolve them by: keep the \
             symbols, or link with -Wl,--build-id"
                .into(),
        ),
    };
    verdict.on(TOPIC, message)
}
