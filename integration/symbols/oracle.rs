//! What LLVM's symbolizer says of an address, and how ours is held against it.

use crate::support::{Frame, Workshop};

/// The frames at each address of `image`, innermost first, with names as the debug info has them.
pub fn llvm_frames(workshop: &Workshop, image: &str, addresses: &[u64]) -> Vec<Vec<Frame>> {
    let list: String = addresses.iter().map(|address| format!("{address:#x}\n")).collect();
    std::fs::write(workshop.path("addresses"), list).unwrap();
    let output =
        workshop.run(&format!("llvm-symbolizer --no-demangle --inlines --obj={image} <addresses"));
    let frame = |pair: &[&str]| {
        let mut place = pair[1].rsplitn(3, ':').skip(1);
        let line = place.next().unwrap().parse().unwrap();
        Frame { name: pair[0].into(), file: place.next().unwrap().replace("??", ""), line }
    };
    let blocks = output.split_terminator("\n\n");
    let all: Vec<Vec<_>> = blocks
        .map(|block| block.lines().collect::<Vec<_>>().chunks(2).map(frame).collect())
        .collect();
    assert_eq!(all.len(), addresses.len());
    all
}

/// Whether `ours` is what a reader would make of `symbol`.
pub fn is_name_of(ours: &str, symbol: &str) -> bool {
    let symbol = symbol.split(".llvm.").next().unwrap();
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        let rust = format!("{rust:#}");
        // A number after a dot tells local copies apart.
        return rust
            .strip_prefix(ours)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    }
    let symbol = symbol.split('.').next().unwrap();
    match symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()).flatten() {
        Some(cpp) => {
            let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
            cpp.demangle_with_options(&options).as_deref().unwrap_or(symbol) == ours
        }
        None => symbol == ours,
    }
}

/// Each function of `image` that has a size: its range and its symbol.
pub fn sized_symbols(workshop: &Workshop, image: &str) -> Vec<(std::ops::Range<u64>, String)> {
    let number = |text| u64::from_str_radix(text, 16).unwrap();
    let listing = workshop.run(&format!("nm --defined-only --print-size {image}"));
    let symbols =
        listing.lines().filter_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
            [start, size, "t" | "T" | "w" | "W" | "i", name] => {
                Some((number(start)..number(start) + number(size), name.into()))
            }
            _ => None,
        });
    symbols.collect()
}

/// Compares function, file, line and inline chain at thousands of the addresses of `reference`
/// with what `resolve` makes of them. Returns how many have inlined frames.
pub fn compare(
    workshop: &Workshop,
    reference: &str,
    resolve: impl FnOnce(&[u64]) -> Vec<Vec<Frame>>,
) -> usize {
    let symbols = sized_symbols(workshop, reference);
    let mut addresses: Vec<u64> = symbols.iter().flat_map(|(range, _)| range.clone()).collect();
    let mut random = fastrand::Rng::with_seed(7);
    random.shuffle(&mut addresses);
    addresses.truncate(12_000);
    addresses.extend(symbols.iter().flat_map(|(range, _)| [range.start, range.end - 1]));
    addresses.sort_unstable();
    addresses.dedup();
    assert!(addresses.len() >= 3000, "only {} addresses", addresses.len());

    let (ours, theirs) = (resolve(&addresses), llvm_frames(workshop, reference, &addresses));
    for ((address, ours), theirs) in addresses.iter().zip(&ours).zip(&theirs) {
        let context =
            || format!("at {address:#x} of {reference}\nours: {ours:#?}\nLLVM: {theirs:#?}");
        assert_eq!(ours.len(), theirs.len(), "{}", context());
        for (depth, (our, their)) in ours.iter().zip(theirs).enumerate() {
            // Functions that were merged have several symbols, of which each tool picks its own.
            let is_alias = || {
                let mut here = symbols.iter().filter(|(range, _)| range.contains(address));
                depth + 1 == ours.len() && here.any(|(_, symbol)| is_name_of(&our.name, symbol))
            };
            assert!(is_name_of(&our.name, &their.name) || is_alias(), "{}", context());
            // Without a line table, LLVM gives the name of the symbol's object file.
            let has_no_place = our.file.is_empty() && their.line == 0 && !their.file.contains('/');
            assert!(
                (&our.file, our.line) == (&their.file, their.line) || has_no_place,
                "{}",
                context()
            );
        }
    }
    ours.iter().filter(|frames| frames.len() > 1).count()
}
