use std::path::Path;
use std::time::Duration;

use super::variables::VARIABLES;
use super::*;
use crate::agent::{Symbols, builder};
use crate::profile::Kind;

fn resolve(builder: Builder, variables: &[(&str, &str)]) -> (Config, Vec<String>) {
    let Resolved { config, problems, .. } = builder.environment(variables.to_vec()).resolve();
    (config, problems.iter().map(Problem::to_string).collect())
}

fn clean(builder: Builder, variables: &[(&str, &str)]) -> Config {
    let (config, problems) = resolve(builder, variables);
    assert_eq!(problems, [""; 0]);
    config
}

#[cfg(all(feature = "push", feature = "pull"))]
#[test]
fn each_method_does_what_its_variable_does() {
    let seconds = Duration::from_secs;
    type Method = fn(Builder, Duration) -> Builder;
    let rows: &[(&str, &str, Method)] = &[
        ("ENABLED", "false", |b, _| b.enabled(false)),
        ("SERVICE", "shop", |b, _| b.service("shop")),
        ("LABELS", "a=b", |b, _| b.labels([("a", "b")])),
        ("PROFILES", "cpu", |b, _| b.profiles([Kind::Cpu])),
        ("CPU_FREQUENCY", "19", |b, _| b.cpu_frequency(19)),
        ("CPU_CLOCK", "Timer", |b, _| b.cpu_clock(super::CpuClock::Timer)),
        ("WALL_FREQUENCY", "7", |b, _| b.wall_frequency(7)),
        ("HEAP_INTERVAL", "4KiB", |b, _| b.heap_interval(4096)),
        ("SLOW_REQUEST", "300 ms", |b, _| b.slow_request("300ms")),
        ("WINDOW", "7s", Builder::window),
        ("MAX_STACK", "7", |b, _| b.max_stack(7)),
        ("UNWIND", "fp", |b, _| b.unwind(Unwind::Fp)),
        ("SYMBOLS", "names", |b, _| b.symbols(Symbols::Names)),
        ("DROP_FRAMES", "a", |b, _| b.drop_frames("a")),
        ("KEEP_FRAMES", "a", |b, _| b.keep_frames("a")),
        ("SEPARATE", "cpu,tid", |b, _| b.separate([Separate::Tid, Separate::Cpu])),
        ("SAMPLE_SIGNAL", "usr1", |b, _| b.sample_signal(10)),
        ("PROCESS_TIMER", "no", |b, _| b.process_timer(false)),
        ("MEMORY_BUDGET", "1MiB", |b, _| b.memory_budget(1 << 20)),
        ("DUMP_SIGNAL", "none", |b, _| b.dump_signal("none")),
        ("HISTORY", "7s", Builder::history),
        ("HISTORY_BYTES", "2k", |b, _| b.history_bytes(2000)),
        ("TRIGGER_CPU", "150 %", |b, _| b.trigger_cpu(150)),
        ("TRIGGER_CPU_FOR", "7s", Builder::trigger_cpu_for),
        ("TRIGGER_MEMORY", "2Gi", |b, _| b.trigger_memory(2_u64 << 30)),
        ("TRIGGER_COOLDOWN", "7s", Builder::trigger_cooldown),
        ("FLUSH_DEADLINE", "7s", Builder::flush_deadline),
        ("DIR", "a", |b, _| b.dir("a")),
        ("RETENTION_BYTES", "1G", |b, _| b.retention_bytes(1_000_000_000)),
        ("RETENTION_AGE", "7s", Builder::retention_age),
        ("QUEUE_BYTES", "2k", |b, _| b.queue_bytes(2000)),
        ("URL", "http://127.0.0.1:1", |b, _| b.url("http://127.0.0.1:1")),
        ("PROTOCOL", "parca", |b, _| b.protocol(crate::export::Protocol::Parca)),
        ("USERNAME", "a", |b, _| b.username("a")),
        ("PASSWORD", "a", |b, _| b.password("a")),
        ("TOKEN", "a", |b, _| b.token("a")),
        ("TOKEN_FILE", "a", |b, _| b.token_file("a")),
        ("TENANT", "a", |b, _| b.tenant("a")),
        ("HEADERS", "A: b", |b, _| b.headers([("a", "b")])),
        ("PROXY", "none", |b, _| b.proxy("none")),
        ("CA_FILE", "a", |b, _| b.ca_file("a")),
        ("CLIENT_CERT_FILE", "a", |b, _| b.client_cert_file("a")),
        ("CLIENT_KEY_FILE", "a", |b, _| b.client_key_file("a")),
        ("PUSH_TIMEOUT", "7s", Builder::push_timeout),
        ("PUSH_SAMPLES", "7", |b, _| b.push_samples(7)),
        ("PUSH_BYTES", "8k", |b, _| b.push_bytes(8000)),
        ("PUSH_SERIES", "7", |b, _| b.push_series(7)),
        ("LISTEN", "127.0.0.1:7", |b, _| b.listen(7)),
        ("LISTEN_TOKEN", "a", |b, _| b.listen_token("a")),
    ];
    assert!(rows.iter().map(|row| row.0).eq(VARIABLES.iter().map(|variable| variable.name)));
    let defaults = format!("{:?}", clean(builder(), &[]));
    for (name, value, method) in rows {
        let by_variable = resolve(builder(), &[(&format!("PILOTLIGHT_{name}"), value)]);
        let by_method = resolve(method(builder(), seconds(7)), &[]);
        assert_eq!(format!("{by_variable:?}"), format!("{by_method:?}"));
        assert_eq!(format!("{:?}", by_method.0) == defaults, *name == "PROFILES", "{name}");
    }
}

#[test]
fn the_environment_wins_and_a_bad_variable_falls_back_to_the_code() {
    let code = builder().cpu_frequency(19).max_stack(7).labels([("a", "1,2"), ("b", "code")]);
    let variables = [
        ("PILOTLIGHT_CPU_FREQUENCY", "0"),
        ("PILOTLIGHT_MAX_STACK", "9"),
        ("PILOTLIGHT_LABELS", "b=env,host=,instance=i"),
        ("PILOTLIGHT_WINDOW", "10"),
    ];
    let (config, problems) = resolve(code, &variables);
    assert_eq!((config.cpu_frequency, config.max_stack, config.window.as_secs()), (19, 9, 15));
    assert_eq!(format!("{:?}", config.labels), r#"{"a": "1,2", "b": "env", "instance": "i"}"#);
    let expected = [
        "PILOTLIGHT_CPU_FREQUENCY=\"0\" is ignored: expected a whole number from 1 to 10000",
        "PILOTLIGHT_WINDOW=\"10\" is ignored: expected a time with its unit, such as 30s or 5m, \
         from 100ms to 1day",
    ];
    assert_eq!(problems, expected);
}

#[test]
fn a_bad_value_in_code_is_the_callers_error() {
    for builder in [
        builder().window(Duration::MAX),
        builder().max_stack(1000),
        builder().profiles([]),
        builder().heap_interval(2 << 30),
        builder().trigger_cpu(0),
        builder().trigger_memory(90),
        builder().trigger_memory("100%"),
        builder().drop_frames("("),
        builder().service(""),
        builder().dir(""),
        builder().headers([("a", "b\r\nc: d")]),
        builder().labels((0..21).map(|number| (number.to_string(), "a"))),
        builder().dump_signal("SIGPROF"),
    ] {
        let problems = builder.environment([("", ""); 0]).resolve().problems;
        assert!(
            problems.len() == 1 && Problem::refuse_those_in_code(&problems).is_err(),
            "{problems:?}"
        );
    }
}

#[test]
fn values_are_read_as_people_type_them() {
    let config = clean(
        builder(),
        &[
            ("PILOTLIGHT_ENABLED", "OFF\r"),
            ("\u{feff}PILOTLIGHT_SERVICE ", "\"my shop\""),
            ("PILOTLIGHT_LABELS", " a = 1 , b='x=y', "),
            ("PILOTLIGHT_PROFILES", "CPU, cpu,"),
            ("PILOTLIGHT_CPU_FREQUENCY", "1_000 Hz"),
            ("PILOTLIGHT_WINDOW", "1.5S"),
            ("PILOTLIGHT_HISTORY", "1m 30s"),
            ("PILOTLIGHT_FLUSH_DEADLINE", "0"),
            ("PILOTLIGHT_HISTORY_BYTES", "1.5 Mi"),
            ("PILOTLIGHT_DIR", "profiles\r\n"),
            ("PILOTLIGHT_URL", ""),
        ],
    );
    assert_eq!((config.enabled, &*config.service, config.cpu_frequency), (false, "my shop", 1000));
    assert_eq!((&*config.labels["a"], &*config.labels["b"]), ("1", "x=y"));
    assert_eq!(config.profiles, [Kind::Cpu]);
    let times = [config.window, config.history, config.flush_deadline];
    assert_eq!(times.map(|time| time.as_millis()), [1500, 90_000, 0]);
    assert_eq!(config.history_bytes, 3 << 19);
    assert_eq!(config.export.dir, std::path::absolute(Path::new("profiles")).ok());
}

#[test]
fn a_misspelt_name_gets_the_nearest_one() {
    for (name, nearest) in [
        ("PILOTLIGHT_WINDWO", "WINDOW"),
        ("PILOTLIGHT_FREQUENCY", "CPU_FREQUENCY"),
        ("PILOTLIGHT_SERVICE_NAME", "SERVICE"),
        ("PILOTLIGHT_SERVER_URL", "URL"),
        ("PILOTLIGHT_TOKEN_FIEL", "TOKEN_FILE"),
        ("pilotlight_dir", "DIR"),
    ] {
        let expected = format!("{name} is not a setting; did you mean PILOTLIGHT_{nearest}?");
        assert_eq!(resolve(builder(), &[(name, "hunter2")]).1, [expected]);
    }
}

#[test]
fn the_two_signals_must_differ_once_both_are_read() {
    let sample = ("PILOTLIGHT_SAMPLE_SIGNAL", "usr2");
    let swapped = clean(builder(), &[sample, ("PILOTLIGHT_DUMP_SIGNAL", "prof")]);
    assert_eq!((swapped.sample_signal, swapped.dump_signal), (Some(12), DumpSignal::Explicit(27)));
    let (config, problems) = resolve(builder(), &[sample]);
    assert_eq!((config.sample_signal, config.dump_signal), (None, DumpSignal::Default));
    assert!(problems[0].contains("both would be SIGUSR2"), "{problems:?}");
}

#[test]
fn no_secret_is_printed() {
    let code = builder().url("https://u:hunter2@127.0.0.1:1/?k=hunter2").password("hunter2");
    let code = code.headers([("key", "hunter2")]).proxy("u:hunter2@127.0.0.1:1");
    let printed = format!("{code:?}");
    let variables = [
        ("PILOTLIGHT_URL", "htp://u:hunter2@127.0.0.1:1"),
        ("PILOTLIGHT_PROTOCOL", "otlp"),
        ("PILOTLIGHT_TOKEN", "hunter2\nx"),
        ("PILOTLIGHT_HEADERS", "hunter2"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "hunter2"),
    ];
    let printed = printed + &format!("{:?}", resolve(code, &variables));
    assert!(
        printed.contains("PILOTLIGHT_TOKEN=[hidden]") && !printed.contains("hunter2"),
        "{printed}"
    );
}

#[cfg(feature = "pull")]
#[test]
fn nothing_listens_if_its_token_is_bad() {
    let variables = [("PILOTLIGHT_LISTEN", "7"), ("PILOTLIGHT_LISTEN_TOKEN", "a\nb")];
    assert_eq!(resolve(builder(), &variables).0.listen, None);
}

#[cfg(feature = "push")]
#[test]
fn standard_variables_fill_in_the_rest_once_otlp_is_chosen() {
    use crate::export::Protocol::Otlp;
    let mut variables = vec![
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1/all"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a=x%20y,b=standard"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "1"),
        ("OTEL_EXPORTER_OTLP_PROFILES_TIMEOUT", "250"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "none"),
        ("OTEL_RESOURCE_ATTRIBUTES", "service.name=by%2Cresource"),
        ("OTEL_SDK_DISABLED", "TRUE"),
    ];
    let other = clean(builder(), &variables);
    assert!(other.enabled && other.export.collector.url.is_none());

    let config = clean(builder().protocol(Otlp).headers([("B", "ours")]), &variables);
    assert_eq!((config.enabled, &*config.service), (false, "by,resource"));
    let collector = config.export.collector;
    let headers = collector.headers.iter().map(|(name, value)| (&**name, value.reveal()));
    assert!(headers.eq([("b", "ours"), ("a", "x y")]));
    assert_eq!((collector.timeout.unwrap().as_millis(), collector.compress), (250, false));
    assert!(collector.url.unwrap().to_string().ends_with("/all") && !collector.url_is_exact);

    variables.push(("OTEL_EXPORTER_OTLP_PROFILES_ENDPOINT", "http://127.0.0.1:1/own"));
    variables.push(("OTEL_SERVICE_NAME", "by name"));
    let config = clean(builder().protocol(Otlp), &variables);
    assert!(config.service == "by name" && config.export.collector.url_is_exact);
}

#[cfg(feature = "push")]
#[test]
fn the_systems_proxy_goes_by_the_scheme_and_spares_loopback() {
    let variables = [("HTTPS_PROXY", "127.0.0.1:2"), ("no_proxy", ".internal")];
    let proxy = |url| format!("{:?}", clean(builder().url(url), &variables).export.collector.proxy);
    let through = r#"Through { url: http://127.0.0.1:2, except: ".internal" }"#;
    assert_eq!(proxy("https://collector.invalid"), through);
    assert_eq!([proxy("http://collector.invalid"), proxy("https://[::1]:1")], ["Unset"; 2]);
}

#[test]
fn the_manual_lists_exactly_the_variables() {
    let manual = std::fs::read_to_string("docs/configuration.md").unwrap();
    let first_cells = manual.lines().filter_map(|row| row.strip_prefix("| `")?.split_once("` |"));
    let listed: std::collections::BTreeSet<_> = first_cells.map(|(name, _)| name).collect();
    let listed =
        listed.into_iter().filter(|name| !name.starts_with("PILOTLIGHT_")).collect::<Vec<_>>();
    let mut variables: Vec<_> = VARIABLES.iter().map(|variable| variable.name).collect();
    variables.sort_unstable();
    assert_eq!(listed, variables);
}
