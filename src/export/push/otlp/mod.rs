//! OpenTelemetry: OTLP profiles, as protobuf over HTTP.

mod dictionary;
mod wire;

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use self::dictionary::Dictionary;
use super::client::Request;
use super::fit::Fitted;
use super::labels;
use super::reply::Reply;
use super::window_id::WindowId;
use crate::diagnostics;
use crate::export::SinkError;
use crate::export::settings::CollectorSettings;
use crate::export::sink::Retry;

pub(super) fn request(window: &Fitted<'_>, settings: &CollectorSettings) -> Request {
    let mut dictionary = Dictionary::new(&window.profile);
    let scope =
        wire::Scope { name: "pilotlight".into(), version: env!("CARGO_PKG_VERSION").into() };
    let profiles = profiles(window, &mut dictionary);
    let resource_profiles = vec![wire::ResourceProfiles {
        resource: resource(window, &settings.resource),
        scope_profiles: vec![wire::ScopeProfiles { scope, profiles }],
    }];
    let message = wire::ExportRequest { resource_profiles, dictionary: dictionary.finish() };
    let mut request = Request {
        path: "/v1development/profiles",
        headers: vec![("content-type", "application/x-protobuf".into())],
        body: message.encode_to_vec(),
        judge,
    };
    drop(message);
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    if settings.compress
        && let Ok(body) = gzip.write_all(&request.body).and_then(|()| gzip.finish())
    {
        request.body = body;
        request.headers.push(("content-encoding", "gzip".into()));
    }
    request
}

/// An OTLP profile has one sample type, so each of ours becomes a profile. One without samples is
/// left out, as some receivers refuse it.
fn profiles<'a>(window: &'a Fitted<'_>, dictionary: &mut Dictionary<'a>) -> Vec<Vec<u8>> {
    let (profile, id) = (&window.profile, WindowId::of(window.snapshot));
    let at_end = profile.header().at_end();
    let mut samples: Vec<_> = profile.samples().map(|sample| dictionary.sample(sample)).collect();
    let mut profiles = Vec::new();
    for (index, sample_type) in profile.sample_types().iter().enumerate() {
        let mut encoded = Vec::new();
        for (given, sample) in profile.samples().zip(&mut samples) {
            sample.values.clear();
            sample.values.push(given.values[index]);
            if given.values[index] != 0 {
                prost::encoding::message::encode(wire::Profile::SAMPLES, sample, &mut encoded);
            }
        }
        if encoded.is_empty() {
            continue;
        }
        let header = if sample_type.is_level() { &at_end } else { profile.header() };
        let [sample_type, period_type] = [sample_type, &profile.header().period_type].map(|of| {
            wire::ValueType { name: dictionary.string(&of.name), unit: dictionary.string(&of.unit) }
        });
        let rest = wire::Profile {
            sample_type,
            time_unix_nano: header.time_nanos.try_into().unwrap_or(0),
            duration_nano: header.duration_nanos.try_into().unwrap_or(0),
            period_type,
            period: header.period,
            profile_id: (id.0 ^ index as u128).to_be_bytes().into(),
        };
        encoded.extend(rest.encode_to_vec());
        profiles.push(encoded);
    }
    profiles
}

fn resource(window: &Fitted<'_>, standard: &[(String, String)]) -> wire::Resource {
    let mut attributes = BTreeMap::new();
    let mut given = Vec::new();
    for (name, value) in &window.labels {
        // The labels that the agent adds give way to the standard variable; the user's do not.
        match name.as_str() {
            "host" => drop(attributes.insert("host.name", value.as_str())),
            "instance" => drop(attributes.insert("service.instance.id", value.as_str())),
            _ => given.push((name, value)),
        }
    }
    let standard = standard.iter().map(|(name, value)| (name, value));
    attributes.extend(standard.chain(given).map(|(name, value)| (name.as_str(), value.as_str())));
    attributes.insert("service.name", labels::service(window.snapshot));
    let attribute = |(key, value): (&str, &str)| wire::KeyValue {
        key: key.into(),
        value: wire::Value::Text(value.into()).into(),
    };
    wire::Resource { attributes: attributes.into_iter().map(attribute).collect() }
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
