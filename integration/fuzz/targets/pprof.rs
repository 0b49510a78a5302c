//! The pprof decoder, and what is done with a profile that it accepts.

#![no_main]

use pilotlight::profile::Profile;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(profile) = Profile::decode(bytes) else { return };
    let again = Profile::decode(&profile.encode()).expect("what we write, we read");
    for index in 0..profile.sample_types().len() {
        assert_eq!(again.total(index), profile.total(index));
    }
    let _ = Profile::merge([&profile, &again]);
});
