//! Every way of building a program gives the frames that LLVM's symbolizer gives.

use pilotlight::symbolize::{Outcome, Resolver};

use crate::oracle::{compare, is_name_of, sized_symbols};
use crate::support::{Image, Workshop, has_chain};

const RUSTC: &str = "rustc --edition 2024 -O -Ccodegen-units=4 $PROGRAMS/varied.rs -o program";
const CXX: &str = "c++ -std=c++17 -O2 -g -Wl,--build-id $PROGRAMS/shapes.cpp -o program";

/// Runs `build`, and each of `changes` on its own copy of the program. LLVM reads the original.
fn check(build: &str, changes: &[&str]) {
    let workshop = Workshop::new();
    workshop.run(build);
    for change in changes {
        workshop.run(&format!("rm -rf copy; mkdir copy; cp program* copy; cd copy; {change}"));
        let image = Image::read(&workshop.path("copy/program"));
        let inlined = compare(&workshop, "program", |addresses| {
            let resolver = Resolver::new().archive(workshop.path("copy"));
            // An archive would hide the `.dwo` files, which stay where the compiler put them.
            let (frames, report) = match workshop.path("copy/usr").exists() {
                true => image.at("/program").resolve(resolver, addresses.iter().copied()),
                false => image.resolve(Resolver::new(), addresses.iter().copied()),
            };
            assert_eq!(report.outcome(), Outcome::Full, "{change}: {report}");
            assert!(!report.detail().contains("in part"), "{change}: {report}");
            frames
        });
        assert!(inlined > 1000, "{change}: {inlined} addresses in inlined code");
    }
}

const COMPRESSED: &[&str] = &[
    "objcopy --compress-debug-sections=zlib program; readelf -t program | grep -q ZLIB",
    "objcopy --compress-debug-sections=zstd program; readelf -t program | grep -q ZSTD",
    "objcopy --compress-debug-sections=zlib-gnu program; readelf -S program | grep -q zdebug",
];
const BY_DEBUG_LINK: &str =
    "objcopy --only-keep-debug program symbols; objcopy -S --add-gnu-debuglink=symbols program";
const BY_BUILD_ID: &str = r#"
    link=usr/lib/debug/.build-id/$(readelf -n program | sed -nE 's|.*Build ID: (..)|\1/|p').debug
    mkdir -p "${link%/*}"
    objcopy --only-keep-debug --compress-debug-sections program "$link"
    strip program"#;

macro_rules! variants {
    ($($name:ident: $compiler:ident $flags:literal $(, $changes:expr)?;)*) => {$(
        #[test]
        #[ignore = "needs LLVM and binutils: run .ci/tools/symbols"]
        fn $name() {
            check(&format!("{} {}", $compiler, $flags), &[$(&$changes[..],)? &[":"][..]].concat());
        }
    )*};
}

variants! {
    rust_dwarf_4_also_compressed: RUSTC "-g -Cdwarf-version=4", COMPRESSED;
    rust_dwarf_5_also_in_separate_files: RUSTC "-g -Cdwarf-version=5", [BY_DEBUG_LINK, BY_BUILD_ID];
    rust_line_tables_only: RUSTC "-Cdebuginfo=line-tables-only";
    rust_v0_names: RUSTC "-Cdebuginfo=limited -Csymbol-mangling-version=v0";
    rust_with_lto_and_not_relocatable: RUSTC "-g -Clto -Crelocation-model=static";
    rust_split_packed: RUSTC "-g -Csplit-debuginfo=packed; test -s program.dwp";
    rust_split_packed_dwarf_5: RUSTC "-g -Csplit-debuginfo=packed -Cdwarf-version=5";
    rust_split_unpacked: RUSTC "-g -Csplit-debuginfo=unpacked; ls *.dwo";
    rust_split_unpacked_dwarf_5: RUSTC "-g -Csplit-debuginfo=unpacked -Cdwarf-version=5";
    cpp_dwarf_4: CXX "-gdwarf-4 -ffunction-sections -Wl,--gc-sections";
    cpp_dwarf_5_also_without_aranges_and_after_dwz: CXX "-gdwarf-5", [
        "objcopy -R .debug_aranges program",
        "cp program twin; dwz -m shared program twin; readelf -S program | grep -q debugalt",
    ];
    cpp_split_unpacked: CXX "-gdwarf-4 -gsplit-dwarf; ls *.dwo";
    cpp_split_packed: CXX "-gdwarf-4 -gsplit-dwarf; llvm-dwp -e program -o program.dwp; rm *.dwo";
}

/// Every byte of the code has the name of a symbol that covers it, and none that of a neighbour.
fn check_names(workshop: &Workshop, symbols_from: &str, expected: Outcome) {
    let symbols = sized_symbols(workshop, symbols_from);
    let starts = workshop.run(&format!("nm --defined-only {symbols_from}"));
    let image = Image::read(&workshop.path("program"));
    let addresses: Vec<u64> = image.text.clone().step_by(13).collect();
    let (all, report) = image.resolve(Resolver::new(), addresses.iter().copied());
    assert_eq!(report.outcome(), expected, "{report}");
    let mut unnamed = 0;
    for (address, frames) in addresses.iter().zip(&all) {
        let here: Vec<_> = symbols.iter().filter(|(range, _)| range.contains(address)).collect();
        let [frame] = &frames[..] else { panic!("{frames:?} at {address:#x}") };
        if here.is_empty() {
            let is_start = || starts.contains(&format!("{address:016x}"));
            assert!(
                frame.name.starts_with("program+0x") || is_start(),
                "{frame:?} at {address:#x}"
            );
            unnamed += 1;
        } else {
            assert!(
                here.iter().any(|(_, it)| is_name_of(&frame.name, it)),
                "{frame:?} for {here:?}"
            );
        }
    }
    assert!(unnamed > 10 && addresses.len() > 10_000);
}

#[test]
#[ignore = "needs LLVM and binutils: run .ci/tools/symbols"]
fn names_come_from_the_symbol_table_or_from_mini_debug_info() {
    let workshop = Workshop::new();
    workshop.run(&format!("{RUSTC} -Cstrip=debuginfo; cp program named"));
    check_names(&workshop, "named", Outcome::Names);
    for options in ["", "--check=crc32 --block-size=20000 -T2"] {
        workshop.run(&format!(
            "objcopy --only-keep-debug named mini; xz -f {options} mini
             objcopy -S --add-section .gnu_debugdata=mini.xz named program"
        ));
        check_names(&workshop, "named", Outcome::Names);
    }
}

#[test]
#[ignore = "needs LLVM and binutils: run .ci/tools/symbols"]
fn names_are_the_same_after_a_rebuild_with_other_hashes() {
    for mangling in ["", "-Csymbol-mangling-version=v0"] {
        let [first, second] = ["first", "second"].map(|salt| {
            let workshop = Workshop::new();
            workshop.run(&format!("{RUSTC} -Cdebuginfo=limited -Cmetadata={salt} {mangling}"));
            let (all, _) = Image::read(&workshop.path("program")).resolve_all(Resolver::new());
            let names = all.into_iter().flatten().map(|frame| frame.name);
            let own: std::collections::BTreeSet<_> =
                names.filter(|it| it.starts_with("varied::")).collect();
            (workshop.run("nm -j program | grep ranked"), own)
        });
        assert_ne!(first.0, second.0);
        assert_eq!(first.1, second.1);
        assert!(first.1.iter().any(|name| name.starts_with("varied::tally::ranked")));
    }
}

#[test]
#[ignore = "needs LLVM and binutils: run .ci/tools/symbols"]
fn cpp_names_are_demangled_without_parameters() {
    let workshop = Workshop::new();
    workshop.run(&format!("{CXX} -g0"));
    let (all, _) = Image::read(&workshop.path("program")).resolve_all(Resolver::new());
    assert!(has_chain(&all, &["geo::Regular<3>::area"]));
    assert!(has_chain(&all, &["geo::ranked[abi:cxx11]"]));
}

#[test]
#[ignore = "needs LLVM and binutils: run .ci/tools/symbols"]
fn plt_stubs_have_the_names_that_objdump_gives_them() {
    let aarch64 = "aarch64-linux-gnu-";
    for (tools, flags) in [
        ("", ""),
        ("", "-fcf-protection -Wl,-z,ibtplt"),
        ("", "-fuse-ld=gold"),
        ("", "-fuse-ld=lld"),
        (aarch64, ""),
        (aarch64, "-no-pie -mbranch-protection=standard -Wl,-z,force-bti,-z,pac-plt"),
    ] {
        let workshop = Workshop::new();
        let listing = workshop.run(&format!(
            "{tools}gcc -O2 {flags} $PROGRAMS/small.c -o small; {tools}objdump -d small"
        ));
        let mut stubs = Vec::new();
        for line in listing.lines().filter_map(|line| line.strip_suffix("@plt>:")) {
            let (address, name) = line.split_once(" <").unwrap();
            let address = u64::from_str_radix(address, 16).unwrap();
            stubs.extend([address, address + 5].map(|address| (address, format!("{name}@plt"))));
        }
        assert!(stubs.iter().any(|(_, name)| name == "puts@plt"), "{flags}: {listing}");
        let image = Image::read(&workshop.path("small"));
        let (all, _) = image.resolve(Resolver::new(), stubs.iter().map(|&(address, _)| address));
        for ((address, name), frames) in stubs.iter().zip(all) {
            assert_eq!(&frames[0].name, name, "{tools}gcc {flags} at {address:#x}");
        }
    }
}
