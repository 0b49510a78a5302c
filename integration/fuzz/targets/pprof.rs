//! The pprof decoder, and what is done with a profile that it accepts.

#![no_main]

use pilotlight::profile::{Profile, Pruner};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(profile) = Profile::decode_any(bytes) else { return };
    let again = Profile::decode(&profile.encode()).expect("what we write, we read");
    let pruned = profile.prune(&Pruner::new("a.*", "").unwrap());
    for index in 0..profile.sample_types().len() {
        assert_eq!([again.total(index), pruned.total(index)], [profile.total(index); 2]);
    }
    let _ = Profile::merge([&profile, &again]);
});
