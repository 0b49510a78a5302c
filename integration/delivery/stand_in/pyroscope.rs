//! Pyroscope's `Push`, with its default limits.

use std::time::{Instant, SystemTime, UNIX_EPOCH};

use prost::Message;
use pyroscope::encode::r#gen::push::PushRequest;

use super::{Labels, Request, Response, Window, pprof, require, valid_labels};

pub const BURST_BYTES: usize = 2 << 20;
const MINUTE_NANOS: i64 = 60_000_000_000;

pub fn receive(request: &Request) -> Result<Vec<Window>, String> {
    let message = PushRequest::decode(&*request.content("application/proto")?);
    let mut windows = Vec::new();
    for series in message.map_err(|error| error.to_string())?.series {
        let labels = valid_labels(series.labels.into_iter().map(|pair| (pair.name, pair.value)))?;
        require(labels.contains_key("__name__"), "missing __name__")?;
        for sample in series.samples {
            windows.push(accept(&labels, &sample.raw_profile)?);
        }
    }
    require(!windows.is_empty(), "no profiles received")?;
    Ok(windows)
}

pub fn accept(labels: &Labels, file: &[u8]) -> Result<Window, String> {
    let charged_bytes = pprof::plain(file)?.len() + label_bytes(labels);
    let name = labels["__name__"].clone();
    let mut window = Window { name, labels: labels.clone(), charged_bytes, ..pprof::read(file)? };
    // The rate is checked first.
    if charged_bytes <= BURST_BYTES {
        for sample in &mut window.samples {
            valid_labels(sample.labels.clone())?;
            sample.link = take_link(&mut sample.labels)?;
        }
        check_limits(&window, 0)?;
    }
    Ok(window)
}

pub fn label_bytes(labels: &Labels) -> usize {
    labels.iter().map(|(name, value)| name.len() + value.len()).sum()
}

/// A tenant's bucket of bytes.
pub struct RateLimit {
    burst: f64,
    per_second: f64,
    left: f64,
    at: Instant,
}

impl RateLimit {
    pub fn new(burst: usize, per_second: usize) -> Self {
        let (burst, per_second) = (burst as f64, per_second as f64);
        Self { burst, per_second, left: burst, at: Instant::now() }
    }

    pub(super) fn allows(&mut self, bytes: usize) -> bool {
        let refill = std::mem::replace(&mut self.at, Instant::now()).elapsed().as_secs_f64();
        self.left = (self.left + refill * self.per_second).min(self.burst);
        let is_allowed = bytes as f64 <= self.left;
        if is_allowed {
            self.left -= bytes as f64;
        }
        is_allowed
    }
}

/// Pyroscope silently ignores an id of any other form.
fn take_link(labels: &mut Labels) -> Result<Option<(String, String)>, String> {
    let [trace, span] = [("trace_id", 32), ("span_id", 16)].map(|(name, digits)| {
        let id = labels.remove(name);
        let is_valid =
            |id: &String| id.len() == digits && id.chars().all(|c| c.is_ascii_hexdigit());
        require(id.as_ref().is_none_or(is_valid), &format!("a malformed {name}")).map(|()| id)
    });
    let trace = trace?.unwrap_or_default();
    Ok(span?.map(|span| (trace, span)))
}

/// These hold for what Pyroscope takes by OTLP too.
pub fn check_limits(window: &Window, added_labels: usize) -> Result<(), String> {
    require(window.samples.len() <= 16_000, "too many samples")?;
    let most_labels = window.samples.iter().map(|sample| sample.labels.len()).max().unwrap_or(0);
    require(window.labels.len() + added_labels + most_labels <= 30, "too many labels")?;
    require(window.labels.values().all(|value| value.len() <= 2048), "a value is too long")?;
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() as i64;
    let recent = now - 60 * MINUTE_NANOS..now + 10 * MINUTE_NANOS;
    require(
        window.start_nanos == 0 || recent.contains(&window.start_nanos),
        "outside the ingestion window",
    )
}

pub fn reply(refusal: Option<&str>) -> Response {
    let Some(reason) = refusal else { return Response::new(200).body("application/proto", "") };
    let error = format!(r#"{{"code":"invalid_argument","message":{reason:?}}}"#);
    Response::new(400).body("application/json", error)
}
