//! Mistakes in the settings of a real process.

use pilotlight::profile::Profile;
use pilotlight_integration::Recorded;

use crate::support::host;

#[test]
fn bad_and_misspelt_variables_are_told_and_profiling_goes_on() {
    let host = host("plain").set("CPU_FREQUENCY", "fast\x1b[2J").set("WINDWO", "5s");
    let mut process = host.set("URL", "htp://user:hunter2@127.0.0.1:1").spawn();
    process.wait_until("samples", |process| {
        let read = |file| Profile::decode(&std::fs::read(file).unwrap()).unwrap();
        let profiles: Vec<_> = process.files("cpu-").into_iter().map(read).collect();
        Recorded::of(&profiles).under("crunch") > 0.0
    });
    let ended = process.finish();
    let expected = [
        "pilotlight: PILOTLIGHT_CPU_FREQUENCY=\"fast\\u{1b}[2J\" is ignored: expected a whole number from 1 to 10000",
        "pilotlight: PILOTLIGHT_URL=\"htp://127.0.0.1:1\" is ignored: expected a URL that starts with http:// or https://",
        "pilotlight: PILOTLIGHT_WINDWO is not a setting; did you mean PILOTLIGHT_WINDOW?",
    ];
    assert_eq!(ended.stderr.lines().collect::<Vec<_>>(), expected);
    assert_eq!(ended.profiles("cpu-")[0].header().period, 1_000_000_000 / 99);
}

#[test]
fn a_bad_value_in_code_is_an_error() {
    let ended = host("bad-code").run();
    assert_eq!(ended.stdout, "max_stack(\"0\"): expected a whole number from 1 to 999\n");
}
