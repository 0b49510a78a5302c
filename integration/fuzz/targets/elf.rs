//! The ELF reader, with the symbol tables and the DWARF behind it.

#![no_main]

use pilotlight::profile::{Builder, Mapping, ValueType};
use pilotlight::symbolize::Resolver;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = std::env::temp_dir().join(format!("pilotlight-fuzz-{}.so", std::process::id()));
    std::fs::write(&file, bytes).unwrap();

    let mut builder = Builder::new([ValueType::new("samples", "count")]);
    let mut mapping = Mapping::default();
    mapping.memory_limit = 1 << 16;
    mapping.filename = builder.string(file.to_str().unwrap());
    let mapping = Some(builder.mapping(mapping));
    let stack: Vec<_> =
        (0..0x1000).step_by(13).map(|at| builder.location(mapping, at, &[])).collect();
    builder.sample(&stack, &[], &[1]);

    let mut profile = builder.finish();
    Resolver::new().resolve(&mut profile);
    assert_eq!(profile.total(0), 1);
    std::fs::remove_file(file).unwrap();
});
