//! `pilotlight symbolize`, and the same options on the other commands.
#![cfg(target_os = "linux")]

mod debuginfod;
#[allow(dead_code, reason = "shared with the tests of the library")]
#[path = "../symbols/support.rs"]
mod support;

use pilotlight::profile::Profile;
use support::{Image, SMALL_CHAIN, Workshop, all_frames, has_chain};

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/integration/symbols/programs");

/// Has the unresolved profiles of a deployed program in `in/`, and its debug file in `debug/`.
struct Deployment {
    workshop: Workshop,
    image: Image,
}

struct Ran {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Deployment {
    fn new() -> Self {
        let workshop = Workshop::with_small("");
        let image = Image::read(&workshop.path("small")).at("/opt/shop/small");
        workshop
            .run("mkdir in debug; objcopy --only-keep-debug small debug/small.debug; strip small");
        for file in 0..10 {
            let profile = image.profile(image.text.clone().skip(file).step_by(10));
            std::fs::write(workshop.path(&format!("in/{file}.pb.gz")), profile.encode_gzip())
                .unwrap();
        }
        Self { workshop, image }
    }

    /// Runs a shell command in which `pilotlight` is ours.
    fn run(&self, script: &str) -> Ran {
        let folder = std::path::Path::new(env!("CARGO_BIN_EXE_pilotlight")).parent().unwrap();
        let mut command = self.workshop.command(script);
        command.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
        command
            .env("DEBUGINFOD_CACHE_PATH", self.workshop.path("cache"))
            .env("NO_PROXY", "127.0.0.1");
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        println!("$ {script}\n{stdout}{stderr}");
        Ran { code: output.status.code().unwrap(), stdout, stderr }
    }

    /// Whether `out.pb.gz` has inlined frames. It must have every sample.
    fn output_is_resolved(&self) -> bool {
        let profile =
            Profile::decode(&std::fs::read(self.workshop.path("out.pb.gz")).unwrap()).unwrap();
        assert_eq!(profile.total(0), self.image.text.clone().count() as i64);
        has_chain(&all_frames(&profile), SMALL_CHAIN)
    }
}

#[test]
fn the_command_writes_one_resolved_file_and_says_where_the_symbols_came_from() {
    let deployment = Deployment::new();
    let ran = deployment.run("pilotlight symbolize in --debug-dir debug -o out.pb.gz");
    assert!(ran.code == 0 && ran.stderr.is_empty() && deployment.output_is_resolved());
    assert!(ran.stdout.contains("full") && ran.stdout.contains("from debug/small.debug"));
    assert!(
        deployment
            .run("pilotlight symbolize out.pb.gz -o again")
            .stdout
            .contains("no addresses left")
    );
}

#[test]
fn a_program_that_is_not_found_keeps_its_samples_and_sets_the_status() {
    let deployment = Deployment::new();
    let ran = deployment.run("pilotlight symbolize in -o out.pb.gz");
    assert!(ran.code == 1 && !deployment.output_is_resolved());
    assert_eq!(ran.stderr.matches("/opt/shop/small: missing").count(), 1);
    let ran = deployment.run("pilotlight symbolize in --debug-dir typo -o other");
    assert!(ran.code == 2 && ran.stderr.contains("--debug-dir typo: No such file"));
}

#[test]
fn other_commands_resolve_before_they_filter_and_only_if_asked() {
    let deployment = Deployment::new();
    deployment.workshop.run("mkdir -p root/opt/shop; cp small debug/small.debug root/opt/shop");
    let folded = deployment.run("pilotlight folded in --archive root --focus innermost").stdout;
    assert!(folded.starts_with("hidden;middle;innermost "), "{folded}");
    assert!(deployment.run("pilotlight report in --debug-dir debug").stdout.contains("exported"));
    assert!(deployment.run("pilotlight report in").stdout.contains("small+0x"));
    let diff = deployment.run("pilotlight diff in/0.pb.gz in/1.pb.gz --symbolize");
    assert_eq!(diff.stderr.matches("missing").count(), 1);
}
