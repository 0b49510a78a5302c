//! Variables that other tools defined: OpenTelemetry's, and those that name a proxy. They fill in
//! what neither code nor a `PILOTLIGHT_` variable has set.

use std::path;

use percent_encoding::percent_decode_str;

use super::environment::Environment;
use super::values::{Parsed, choice, list, number};
use super::{Config, Problem, variables};
use crate::export::settings::Proxy;
use crate::export::{Protocol, Url};

const OTLP_DEFAULT_URL: &str = "http://localhost:4318";

pub(super) fn apply(environment: &Environment, config: &mut Config, problems: &mut Vec<Problem>) {
    let mut reader = StandardReader { environment, problems };
    if config.export.collector.protocol == Protocol::Otlp {
        reader.open_telemetry(config);
    }
    reader.proxy(config);
}

struct StandardReader<'a> {
    environment: &'a Environment,
    problems: &'a mut Vec<Problem>,
}

impl StandardReader<'_> {
    fn read<T>(&mut self, name: &str, parse: impl FnOnce(&str) -> Parsed<T>) -> Option<T> {
        let text = self.environment.text(name)?;
        let warn = |expected| {
            let quoted = format!("\"{:.200}\"", Url::redact(text));
            let value = if name.ends_with("HEADERS") { "[hidden]" } else { &quoted };
            self.problems.push(Problem::Warning(format!("{name}={value} is ignored: {expected}")));
        };
        parse(text).map_err(warn).ok()
    }

    /// The variable for profiles wins over the one for all signals.
    fn otlp<T>(&mut self, suffix: &str, mut parse: impl FnMut(&str) -> Parsed<T>) -> Option<T> {
        self.read(&format!("OTEL_EXPORTER_OTLP_PROFILES_{suffix}"), &mut parse)
            .or_else(|| self.read(&format!("OTEL_EXPORTER_OTLP_{suffix}"), parse))
    }

    fn open_telemetry(&mut self, config: &mut Config) {
        let is_disabled =
            self.read("OTEL_SDK_DISABLED", |text| Ok(text.eq_ignore_ascii_case("true")));
        if is_disabled == Some(true) && !self.environment.has("ENABLED") {
            config.enabled = false;
        }
        self.headers(config);
        let collector = &mut config.export.collector;
        // A `PILOTLIGHT_URL` that is `none`, or bad, must not send the windows somewhere else.
        if collector.url.is_none() && !self.environment.has("URL") {
            let url = |text: &str| Ok(Url::parse(text)?);
            let names = ["OTEL_EXPORTER_OTLP_PROFILES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"];
            let given = names.into_iter().find(|name| self.environment.get(name).is_some());
            collector.url_is_exact = given == Some(names[0]);
            collector.url = given.map_or(url(OTLP_DEFAULT_URL).ok(), |name| self.read(name, url));
            self.otlp("PROTOCOL", |text| choice(text, &[("http/protobuf", ())]));
        }
        let milliseconds =
            |text: &str| variables::timeout(&format!("{}ms", number(text, 1..=3_600_000)?));
        collector.timeout = collector.timeout.or_else(|| self.otlp("TIMEOUT", milliseconds));
        let compression = |text: &str| choice(text, &[("gzip", true), ("none", false)]);
        collector.compress = self.otlp("COMPRESSION", compression).unwrap_or(true);
        for (file, suffix) in [
            (&mut collector.ca_file, "CERTIFICATE"),
            (&mut collector.client_cert_file, "CLIENT_CERTIFICATE"),
            (&mut collector.client_key_file, "CLIENT_KEY"),
        ] {
            let path = |text: &str| path::absolute(text).map_err(|_| "expected a path".into());
            *file = file.take().or_else(|| self.otlp(suffix, path));
        }
        collector.resource =
            self.read("OTEL_RESOURCE_ATTRIBUTES", encoded_pairs).unwrap_or_default();
    }

    fn headers(&mut self, config: &mut Config) {
        self.otlp("HEADERS", |text| {
            let ours = &config.export.collector.headers;
            let mut pairs = encoded_pairs(text)?;
            pairs.retain(|(name, _)| !ours.iter().any(|(ours, _)| ours.eq_ignore_ascii_case(name)));
            variables::add_headers(config, pairs.iter().map(|(a, b)| (&**a, &**b)).collect())
        });
    }

    /// As in Go, a collector on this machine is never reached through the system's proxy.
    fn proxy(&mut self, config: &mut Config) {
        let collector = &mut config.export.collector;
        let (Proxy::Unset, Some(url)) = (&collector.proxy, &collector.url) else { return };
        if url.is_loopback() {
            return;
        }
        let by_scheme = if url.is_https() { "https_proxy" } else { "http_proxy" };
        let spellings = |name: &str| [name.to_owned(), name.to_uppercase()];
        let except = spellings("no_proxy").iter().find_map(|name| self.environment.text(name));
        let parse = |text: &str| variables::proxy(text, except.unwrap_or(""));
        let mut names = [by_scheme, "all_proxy"].into_iter().flat_map(spellings);
        collector.proxy = names.find_map(|name| self.read(&name, parse)).unwrap_or(Proxy::Unset);
    }
}

fn encoded_pairs(text: &str) -> Parsed<Vec<(String, String)>> {
    let decoded =
        |text: &str| Some(percent_decode_str(text.trim()).decode_utf8().ok()?.into_owned());
    let pair = |item: &str| {
        let (name, value) = item.split_once('=')?;
        decoded(name).filter(|name| !name.is_empty()).zip(decoded(value))
    };
    let pairs = list(text).map(pair).collect::<Option<_>>();
    pairs.ok_or_else(|| "expected name=value,name=value, percent-encoded".into())
}
