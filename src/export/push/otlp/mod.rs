//! OpenTelemetry: OTLP profiles, as protobuf over HTTP.

mod dictionary;
mod images;
mod parts;
mod wire;

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use self::dictionary::Dictionary;
use self::parts::Part;
pub(super) use self::parts::charged_bytes;
use super::client::Request;
use super::labels;
use super::reply::Reply;
use super::window::Fitted;
use super::window_id::WindowId;
use crate::diagnostics;
use crate::export::sink::Retry;
use crate::export::{SinkError, Snapshot};
use crate::profile::Kind;

/// Pyroscope stores the profiles of a request in turn, and keeps them if a later one fails. So each has a
/// request of its own, and a retry repeats none.
pub(super) fn requests(window: &Fitted<'_>, compress: bool) -> Vec<Request> {
    let request = |(number, part): (usize, Part<'_>)| {
        let mut dictionary = Dictionary::new(&part.profile);
        let profile = profile(window.snapshot, number, &part, &mut dictionary);
        request(window, profile, dictionary.finish(window.snapshot.origin()), compress)
    };
    let mut requests = Vec::from_iter(parts::of(&window.profile).enumerate().map(request));
    if requests.is_empty() {
        let dictionary = Dictionary::new(&window.profile).finish(window.snapshot.origin());
        requests.push(self::request(window, None, dictionary, compress));
    }
    requests
}

fn request(
    window: &Fitted<'_>,
    profile: Option<Vec<u8>>,
    dictionary: wire::Dictionary,
    compress: bool,
) -> Request {
    let scope =
        wire::Scope { name: "pilotlight".into(), version: env!("CARGO_PKG_VERSION").into() };
    let resource_profiles = vec![wire::ResourceProfiles {
        resource: resource(window),
        scope_profiles: vec![wire::ScopeProfiles { scope, profiles: Vec::from_iter(profile) }],
    }];
    let mut request = Request {
        path: "/v1development/profiles",
        headers: vec![("content-type", "application/x-protobuf".into())],
        body: wire::ExportRequest { resource_profiles, dictionary }.encode_to_vec(),
        judge,
    };
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    if compress && let Ok(body) = gzip.write_all(&request.body).and_then(|()| gzip.finish()) {
        request.body = body;
        request.headers.push(("content-encoding", "gzip".into()));
    }
    request
}

/// The encoded profile, unless it has no samples.
fn profile<'a>(
    window: &Snapshot,
    number: usize,
    Part { profile, index }: &'a Part<'_>,
    dictionary: &mut Dictionary<'a>,
) -> Option<Vec<u8>> {
    let (sample_type, id) = (&profile.sample_types()[*index], WindowId::of(window));
    let at_end = profile.header().at_end();
    let header = if sample_type.is_level() { &at_end } else { profile.header() };
    let (period, period_type) = (header.period.max(1), &profile.header().period_type);
    let (name, unit) = (&*sample_type.name, &*sample_type.unit);
    // Pyroscope lists a profile under its period's type, but for counts of CPU samples.
    let is_cpu = parts::is_cpu_time(sample_type);
    let types = match window.kind() {
        _ if is_cpu => [("samples", "count"), (name, unit)],
        // Grafana draws as a rate whatever is in `bytes`, but for the types that it has a list of, and no
        // OTLP profile gets one of their names. `By` is OpenTelemetry's own spelling.
        kind @ Kind::Heap => {
            let unit = if sample_type.is_level() && unit == "bytes" { "By" } else { unit };
            [(name, unit), (kind.collector_name(), &*period_type.unit)]
        }
        _ => [(name, unit), (&*period_type.name, &*period_type.unit)],
    };
    // What is left of a period goes to the next sample. A random start keeps short windows unbiased.
    let (mut encoded, mut remainder) = (Vec::new(), (id.0 % period as u128) as i64);
    for given in profile.samples() {
        let mut value = given.values[*index];
        if is_cpu {
            let time = value.saturating_add(remainder);
            (value, remainder) = (time.div_euclid(period), time.rem_euclid(period));
        }
        if value != 0 {
            let sample = wire::Sample { values: vec![value], ..dictionary.sample(given) };
            prost::encoding::message::encode(wire::Profile::SAMPLES, &sample, &mut encoded);
        }
    }
    let [sample_type, period_type] = types.map(|(name, unit)| wire::ValueType {
        name: dictionary.string(name),
        unit: dictionary.string(unit),
    });
    let rest = wire::Profile {
        sample_type,
        time_unix_nano: header.time_nanos.try_into().unwrap_or(0),
        duration_nano: header.duration_nanos.try_into().unwrap_or(0),
        period_type,
        period,
        profile_id: (id.0 ^ number as u128).to_be_bytes().into(),
    };
    (!encoded.is_empty()).then(|| [encoded, rest.encode_to_vec()].concat())
}

fn resource(window: &Fitted<'_>) -> wire::Resource {
    let labels = window.labels.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let attribute = |(key, value): (&str, &str)| wire::KeyValue {
        key: key.into(),
        value: wire::Value::Text(value.into()).into(),
    };
    let service = ("service.name", labels::service(window.snapshot));
    wire::Resource { attributes: labels.chain([service]).map(attribute).collect() }
}

pub(super) fn judge(reply: &Reply) -> Result<(), SinkError> {
    reply.refuse_web_page()?;
    let retry = match reply.status.as_u16() {
        200..300 => return judge_success(reply),
        429 | 502..=504 => Retry::Always,
        500.. => Retry::WithTheNext,
        _ => Retry::Never,
    };
    let is_protobuf = reply.header("content-type").is_some_and(|kind| kind.contains("protobuf"));
    let status = wire::Status::decode(&*reply.body).ok().filter(|_| is_protobuf);
    Err(reply.refusal(retry, &status.map_or_else(|| reply.text().into(), |status| status.message)))
}

fn judge_success(reply: &Reply) -> Result<(), SinkError> {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    let response = wire::ExportResponse::decode(&*reply.body).unwrap_or_default();
    let wire::PartialSuccess { rejected_profiles, error_message } =
        response.partial_success.unwrap_or_default();
    if rejected_profiles > 0 {
        let what = format!("the collector rejected {rejected_profiles} of the profiles");
        return Err(reply.error(Retry::Never, &what, &error_message));
    }
    if !error_message.is_empty() && !HAS_WARNED.swap(true, Ordering::Relaxed) {
        let warning = reply.quote(&error_message);
        diagnostics::warn(format_args!("the OTLP collector warns: {warning}"));
    }
    Ok(())
}
