//! Each protocol, from a real agent to a stand-in.

use std::fs;
use std::process::Command;

use pilotlight_integration::Host;
use pyroscope::backend::{ReportBatch, ReportData};
use pyroscope::pyroscope::PyroscopeConfig;
use pyroscope::session::{Session, SessionManager, SessionSignal};

use crate::stand_in::{Sample, StandIn, Window, pprof};
use crate::support::{
    assert_received, collector, host, recorded, small_window, wait_for_more_windows,
};

fn is_the_hosts_work(sample: &Sample) -> bool {
    let position = |name| sample.functions.iter().position(|it| it.ends_with(name));
    position("::crunch").is_some() && position("::crunch") < position("host::main")
}

/// Runs a host to a normal exit, and checks that the collector got each of its windows once.
fn deliver_by(protocol: &str) -> Vec<Window> {
    let collector = StandIn::start();
    let host = host("exit").set("PROTOCOL", protocol).set("URL", collector.url_for(protocol));
    let host = host.set("LABELS", "process-description=a b, my label=é").set("SEPARATE", "tid");
    let mut process = host.spawn();
    wait_for_more_windows(&mut process, 3);
    let has_work = |window: &Window| window.samples.iter().any(is_the_hosts_work);
    process.wait_until("a whole stack", |_| collector.windows().iter().any(has_work));
    let ended = process.finish();
    assert_eq!(ended.stderr, "");
    let mut windows = collector.windows();
    assert_received(protocol, &windows, &recorded(&ended.stdout));
    assert!(protocol == "post" || protocol == "parca" || windows[0].name == "process_cpu");
    assert!(windows.iter().all(|window| window.profile_type == "cpu:nanoseconds:cpu:nanoseconds"));
    windows.iter_mut().for_each(|window| window.samples.retain(is_the_hosts_work));
    windows.retain(|window| !window.samples.is_empty());
    windows
}

#[test]
fn pyroscope_gets_every_window_under_its_own_names() {
    let window = &deliver_by("pyroscope")[0];
    let names = ["__name__", "host", "instance", "my_label", "process_description", "service_name"];
    assert!(window.labels.keys().eq(names), "{:?}", window.labels);
    let values = ["__name__", "service_name", "my_label"].map(|name| &window.labels[name]);
    assert_eq!(values, ["process_cpu", "shop", "é"]);
    assert_eq!(window.samples[0].labels["thread_name"], "delivery-host");
}

#[test]
fn parca_gets_every_window_with_threads_as_series() {
    let labels = &deliver_by("parca")[0].labels;
    let values = ["__name__", "thread_name", "process_description"].map(|name| &labels[name]);
    assert_eq!(values, ["process_cpu", "delivery-host", "a b"]);
}

#[test]
fn otlp_gets_every_window_with_the_conventional_attributes() {
    let window = &deliver_by("otlp")[0];
    let names =
        ["host.name", "my_label", "process_description", "service.instance.id", "service.name"];
    assert!(window.labels.keys().eq(names), "{:?}", window.labels);
    assert!(window.samples[0].labels.keys().eq(["thread.id", "thread.name"]));
    let types = &window.frame_types;
    assert_eq!(types["delivery_host::crunch"], "rust");
    assert!(types.iter().any(|(name, it)| name.contains("libc") && it == "native"), "{types:?}");
}

#[test]
fn frames_without_names_reach_pyroscope_as_their_image_and_offset() {
    for protocol in ["pyroscope", "otlp"] {
        let collector = StandIn::start();
        let host = host("plain").set("PROTOCOL", protocol).set("URL", collector.url());
        let mut process = host.set("SYMBOLS", "none").spawn();
        process.wait_until("a stack of the program's", |_| {
            let samples = Vec::from_iter(collector.windows().into_iter().flat_map(|it| it.samples));
            assert!(samples.iter().all(|sample| !sample.functions.is_empty()), "{protocol}");
            let is_programs = |name: &&String| name.starts_with("delivery-host+0x");
            samples.iter().any(|it| it.functions.iter().filter(is_programs).count() >= 3)
        });
        process.finish();
    }
}

#[test]
fn otlp_identifies_a_program_without_a_build_id_and_knows_rust_without_its_files() {
    let (collector, folder) = (StandIn::start(), tempfile::tempdir().unwrap());
    let program = folder.path().join("shop");
    let mut strip = Command::new("objcopy");
    strip.args(["--strip-debug", "--remove-section=.note.gnu.build-id"]);
    assert!(
        strip.arg(env!("CARGO_BIN_EXE_delivery-host")).arg(&program).status().unwrap().success()
    );
    let host = Host::new(&program).arg("plain").set("PROTOCOL", "otlp").set("WINDOW", "100ms");
    let mut process = host.set("URL", collector.url()).spawn();
    let with_work =
        || collector.windows().into_iter().find(|it| it.samples.iter().any(is_the_hosts_work));
    process.wait_until("a whole stack", |_| with_work().is_some());
    process.finish();

    let (file, hashed) = (fs::read(&program).unwrap(), folder.path().join("hashed"));
    let length = (file.len() as u64).to_be_bytes();
    fs::write(&hashed, [&file[..4096], &file[file.len() - 4096..], &length].concat()).unwrap();
    let digest = Command::new("sha256sum").arg(hashed).output().unwrap().stdout;
    let window = with_work().unwrap();
    let ids = &window.images[program.to_str().unwrap()];
    assert_eq!(ids["process.executable.build_id.htlhash"].as_bytes(), &digest[..32]);
    assert_eq!(window.frame_types["delivery_host::crunch"], "rust");
}

#[test]
fn a_plain_post_gets_every_file() {
    assert_eq!(deliver_by("post")[0].samples[0].labels["thread_name"], "delivery-host");
}

#[test]
fn wall_clock_time_reaches_each_collector_with_its_state() {
    for protocol in ["pyroscope", "parca", "otlp"] {
        let collector = StandIn::start();
        let host = host("plain").set("PROTOCOL", protocol).set("URL", collector.url());
        let is_asleep = |window: &Window| {
            // Parca has a sample's labels on its series.
            let mut labels = window.samples.iter().map(|it| &it.labels).chain([&window.labels]);
            window.profile_type == "wall:nanoseconds:wall:nanoseconds"
                && (protocol == "otlp" || window.labels["__name__"] == "wall")
                && labels.any(|labels| labels.get("state").is_some_and(|it| it == "sleeping"))
        };
        let mut process = host.set("PROFILES", "cpu,wall").spawn();
        process.wait_until("a sleeper", |_| collector.windows().iter().any(is_asleep));
        assert_eq!(process.finish().stderr, "");
    }
}

#[test]
fn otlp_follows_the_standard_variables() {
    let collector = StandIn::start();
    let mut host = host("exit").set("PROTOCOL", "otlp").set("SERVICE", "");
    host.command.envs([
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector.url()),
        ("OTEL_EXPORTER_OTLP_HEADERS", "api-key=a%20b"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "none"),
        ("OTEL_SERVICE_NAME", "till"),
        ("OTEL_RESOURCE_ATTRIBUTES", "service.name=other,host.name=web%2D1"),
    ]);
    host.run();
    let labels = &collector.windows()[0].labels;
    assert_eq!([&labels["service.name"], &labels["host.name"]], ["till", "web-1"]);
    let request = &collector.state().requests[0];
    assert_eq!([request.header("api-key"), request.header("content-encoding")], ["a b", ""]);
}

#[test]
fn our_request_matches_that_of_pyroscopes_own_client() {
    use prost::Message;
    use pyroscope::encode::r#gen::push::PushRequest;

    let (server, window) = (StandIn::start(), small_window());
    let settings =
        [("USERNAME", "7"), ("PASSWORD", "p:w"), ("TENANT", "a"), ("URL", &server.url())];
    collector(&settings).push(&window).unwrap();

    #[allow(deprecated, reason = "it is the provider that is built")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let config = PyroscopeConfig::new(server.url(), "shop", 100, "rust", "1")
        .basic_auth("7".into(), "p:w".into())
        .tenant_id("a".into())
        .tags(vec![("zone", "west")]);
    let data = ReportData::RawPprof(window.bytes().into());
    let batch = ReportBatch { profile_type: "process_cpu".into(), data };
    let client = SessionManager::new().unwrap();
    client.push(SessionSignal::Session(Session::new(100, config, batch).unwrap().into())).unwrap();
    client.push(SessionSignal::Kill).unwrap();
    client.handle.unwrap().join().unwrap().unwrap();

    let [ours, theirs] =
        <[_; 2]>::try_from(server.state().requests.clone()).unwrap().map(|request| {
            let headers = ["content-type", "authorization", "x-scope-orgid"];
            let headers = headers.map(|name| request.headers[name].clone());
            let message =
                PushRequest::decode(&*request.content("application/proto").unwrap()).unwrap();
            let [mut series] = message.series.try_into().unwrap();
            // That client describes itself in labels with dots, which we do not send.
            series.labels.retain(|label| !label.name.contains('.'));
            series.labels.sort_by(|a, b| a.name.cmp(&b.name));
            for sample in &mut series.samples {
                sample.raw_profile = pprof::plain(&sample.raw_profile).unwrap();
                let version = &sample.id[14..15];
                sample.id = sample.id.replace(|c: char| c.is_ascii_hexdigit(), "x") + version;
            }
            (request.method, request.target, headers, series)
        });
    assert_eq!(ours, theirs);
}
