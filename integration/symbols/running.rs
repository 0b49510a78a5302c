//! The symbols of a running program, however it was built or is being deployed.

use pilotlight::profile::Profile;
use pilotlight::symbolize::Resolver;
use pilotlight_integration::{Ended, Host, Recorded, assert_within};

use crate::support::{Workshop, all_frames};

const HOST: &str = env!("CARGO_BIN_EXE_host");
const INLINED_CHAIN: &[&str] = &["outer", "middle", "inlined", "burn"];
const PHYSICAL_CHAIN: &[&str] = &["outer", "middle", "burn"];

/// Makes `host` from `$BUILT`, with a script.
fn deployed(script: &str) -> Workshop {
    let workshop = Workshop::new();
    workshop.run(&format!("BUILT='{HOST}'; {script}"));
    workshop
}

fn assert_chain(recorded: &Recorded, chain: &[&str]) {
    let seconds = recorded.only(|stack| stack.has_chain(chain)).total();
    assert!(
        seconds > 0.4 && seconds == recorded.under("burn"),
        "{seconds} s under {chain:?}\n{recorded}"
    );
}

fn merged(ended: &Ended) -> Profile {
    Profile::merge(&ended.profiles("cpu-")).unwrap()
}

#[test]
fn a_program_that_is_deleted_or_replaced_keeps_its_own_names() {
    // The new file has the same build id and layout, and differs only in a name.
    let replace = "sed s/only_after_the_deploy/never_run_at_all_here/g host >new; mv new host";
    for deploy in ["rm host", replace] {
        let workshop = deployed(r#"cp "$BUILT" host"#);
        let mut process = Host::new(workshop.path("host")).arg("work_after_a_deploy").spawn();
        process.wait_for("ready");
        workshop.run(deploy);
        let ended = process.finish();
        let recorded = ended.recorded();
        assert!(recorded.under("only_after_the_deploy") > 0.25, "{recorded}");
        assert_eq!(ended.stderr, "");
    }
}

#[test]
fn a_debug_file_that_is_truncated_under_the_agent_costs_only_names() {
    let workshop =
        deployed(r#"cp "$BUILT" symbols; objcopy -S --add-gnu-debuglink=symbols symbols host"#);
    let ended = Host::new(workshop.path("host")).arg("chain").run();
    assert_chain(&ended.recorded(), INLINED_CHAIN);
    assert_eq!(ended.stderr, "");

    let host = Host::new(workshop.path("host")).arg("work_after_a_deploy").set("WINDOW", "100ms");
    let mut process = host.spawn();
    process.wait_for("ready");
    workshop.run("truncate -s 1000000 symbols");
    // The work has no name now, but it has its callers.
    let recorded = process.finish().recorded();
    let working =
        recorded.only(|stack| stack.thread == "host" && stack.is_whole() && stack.depth > 6);
    assert_within("the work", working.total(), 0.3, 15.0);
}

#[test]
fn a_stripped_program_says_so_once_and_is_resolved_later() {
    let workshop = deployed(r#"objcopy -S "$BUILT" host"#);
    let ended = Host::new(workshop.path("host")).arg("chain").set("WINDOW", "100ms").run();
    assert_eq!(ended.stderr.matches("is stripped").count(), 1);
    assert!(ended.stderr.contains("Cargo.toml") && ended.stdout.contains("is stripped"));
    assert_eq!(ended.recorded().under("burn"), 0.0);

    let mut profile = merged(&ended);
    Resolver::new().debug_dir(HOST).resolve(&mut profile);
    assert_chain(&Recorded::of([&profile]), INLINED_CHAIN);
}

#[test]
fn each_level_and_a_small_budget_give_what_they_say() {
    let run =
        |name, value| Host::new(HOST).arg("chain").set("WINDOW", "100ms").set(name, value).run();
    let names = run("SYMBOLS", "names");
    assert_chain(&names.recorded(), PHYSICAL_CHAIN);
    let none = run("SYMBOLS", "none");
    assert!(all_frames(&merged(&none)).iter().flatten().all(|frame| frame.name.starts_with('[')));
    assert_eq!(names.stderr + &none.stderr, "");

    let squeezed = run("MEMORY_BUDGET", "1MiB");
    assert_chain(&squeezed.recorded(), PHYSICAL_CHAIN);
    assert_eq!(squeezed.stderr.matches(&format!("to `names` for {HOST}")).count(), 1);
}

#[test]
fn memory_is_flat_over_a_thousand_windows() {
    let host = Host::new(HOST).arg("many_windows").arg("1000");
    // As many windows of history as by default.
    let ended = host.set("CPU_FREQUENCY", 250).set("HISTORY", "300ms").run();
    let added = |mark| ended.fact(mark) - ended.fact("before");
    assert!(ended.fact("windows") >= 1000.0);
    assert!(all_frames(&merged(&ended)).iter().filter(|frames| frames.len() > 1).count() > 100);
    assert!(added("end") <= 10.0 && added("peak") <= 30.0);
    assert!(added("end") - added("half") < 1.0);
}

#[test]
#[ignore = "needs Go: run .ci/tools/symbols"]
fn pprof_resolves_bare_profiles_given_the_debug_file() {
    // Go's DWARF reader gives up on rustc's section for gdb once objcopy has emptied it.
    let workshop = deployed(
        r#"objcopy -S "$BUILT" host; objcopy --only-keep-debug -R .debug_gdb_scripts "$BUILT" elsewhere"#,
    );
    let host = || Host::new(workshop.path("host")).arg("chain").set("WINDOW", "10m");
    let (stripped, bare) = (host().run(), host().set("SYMBOLS", "none").run());
    for (ended, symbols) in
        [(&stripped, HOST), (&bare, HOST), (&stripped, "elsewhere"), (&bare, "elsewhere")]
    {
        let profile = ended.files("cpu-").remove(0);
        let traces = workshop
            .run(&format!("go tool pprof -traces '{symbols}' '{}' 2>&1", profile.display()));
        // Go's copy of pprof reads DWARF by itself, and knows neither paths nor inlining.
        let names: Vec<_> = traces.lines().filter_map(|line| line.split(' ').next_back()).collect();
        assert!(
            names.windows(3).any(|it| it == ["burn", "middle", "outer"]),
            "{symbols}: {traces}"
        );
    }
}
