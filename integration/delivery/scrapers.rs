//! Alloy and Parca with their default settings.

use pilotlight::profile::Profile;
use pilotlight_integration::Host;

use crate::pull::{get, serving};
use crate::stand_in::{Alloy, pprof};
use crate::support::host;

const ALLOY: &str = "User-Agent: Alloy/v1.12.0\r\n";

fn scrape(address: &str, path: &str, headers: &str) -> Vec<u8> {
    let (head, file) = get(address, &format!("/debug/pprof/{path}"), headers);
    assert!(head.starts_with("http/1.1 200"), "{path}: {}", String::from_utf8_lossy(&file));
    assert!(head.contains("content-type: application/octet-stream"));
    file
}

#[test]
fn no_default_target_fails_in_a_program_with_cpu_profiles_alone() {
    let (process, address) = serving(host("plain").set("LISTEN", 0));
    for (path, sample_type, profile_type) in [
        ("allocs", "inuse_space", "inuse_space:bytes:space:bytes"),
        ("goroutine", "goroutine", "goroutine:count:goroutine:count"),
        ("block", "delay", "delay:nanoseconds:contentions:count"),
        ("mutex", "delay", "delay:nanoseconds:contentions:count"),
    ] {
        let stored = Alloy::default().forward(&scrape(&address, path, ALLOY), sample_type).unwrap();
        assert_eq!((&*stored.profile_type, stored.samples.len()), (profile_type, 0));
        // Parca takes the time as it is, and any duration for a change.
        let stored = pprof::read(&scrape(&address, path, "User-Agent: parca/0.28.0\r\n")).unwrap();
        assert!(stored.start_nanos > 0 && stored.duration_nanos == 0);
    }
    // People are told what is missing.
    let (head, why) = get(&address, "/debug/pprof/allocs", "User-Agent: Go-http-client/1.1\r\n");
    assert!(head.starts_with("http/1.1 503") && why.starts_with(b"heap profiles are not being"));
    process.finish();
}

#[test]
fn the_tasks_that_wait_stand_in_for_goroutines() {
    let (mut process, address) =
        serving(host("tasks").set("LISTEN", 0).set("PROFILES", "cpu,await"));
    process.wait_until("waiting tasks", |_| {
        let stored = Alloy::default().forward(&scrape(&address, "goroutine", ALLOY), "goroutine");
        let mut samples = stored.unwrap().samples.into_iter();
        samples.any(|it| it.cpu_nanos > 0 && it.functions.iter().any(|it| it.contains("wait_long")))
    });
    process.finish();
}

#[test]
fn a_stripped_program_has_frames_for_alloy_and_addresses_for_people() {
    let without_names: Host = host("plain").set("SYMBOLS", "none").set("CPU_FREQUENCY", 499);
    let (mut process, address) = serving(without_names.set("LISTEN", 0));
    let address = &address;
    process.wait_until("samples", |_| {
        let [for_alloy, for_people] = std::thread::scope(|scope| {
            [ALLOY, "User-Agent: pilotlight/0.1.0\r\n"]
                .map(|agent| scope.spawn(move || scrape(address, "profile?seconds=1", agent)))
                .map(|caller| caller.join().unwrap())
        });
        let for_people = Profile::decode(&for_people).unwrap();
        assert!(for_people.locations().all(|(_, it)| it.mapping.is_none() || it.lines.is_empty()));
        let stored = Alloy::default().forward(&for_alloy, "cpu").unwrap();
        assert!(stored.samples.iter().all(|it| !it.functions.is_empty()));
        stored
            .samples
            .iter()
            .flat_map(|it| &it.functions)
            .any(|it| it.starts_with("delivery-host+0x"))
    });
    process.finish();
}
